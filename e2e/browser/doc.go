// Package browser drives the console, and a page of a user's own, in a real Chromium. Its test needs the build tag
// scenario, Node, and "npm ci" in .ci/js. With SCREENSHOTS set to a folder, it leaves pictures there.
package browser
