// Package moving tests backup, restore, migrate, import and export as their users run them: with the real program,
// every kind of store, and kube-apiserver as the cluster to copy. Run it with -tags scenario.
package moving
