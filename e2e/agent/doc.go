// Package agent tests "keelson agent" on nodes that are behind NAT, in network namespaces of the tests' own, with the
// real containerd. The tests need Linux and root, and have the build tag scenario.
package agent
