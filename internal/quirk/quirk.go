// Package quirk has the switches by which built-in kinds match the oddities of those in Kubernetes. They are apart from
// package kind so that they are no promise to the programs that use it.
package quirk

// Traits are the small ways in which kinds differ.
type Traits struct {
	// CreateOnUpdate lets a PUT create a missing object.
	CreateOnUpdate bool
	// UpdateNeedsVersion refuses a PUT without a resourceVersion.
	UpdateNeedsVersion bool
	// StatusOnCreate keeps the status that a create brings.
	StatusOnCreate bool
	// DeleteReturnsObject answers a completed delete with the object, not with a Status.
	DeleteReturnsObject bool
	// NoDeleteCollection leaves out that verb.
	NoDeleteCollection bool
	// IgnoresPropagation makes a delete add no finalizer for the garbage collector.
	IgnoresPropagation bool
	// OrphansByDefault makes a delete that names no propagation policy orphan the dependents.
	OrphansByDefault bool
	// AnyFinalizer accepts finalizers that have no domain and are not one of the standard ones.
	AnyFinalizer bool
	// Unowned are dotted paths that a write to the main resource never comes to own in managedFields.
	Unowned []string
	// OrphanWarning, if set, is a warning for a delete that orphans by default.
	OrphanWarning string
	// Compressed keeps large objects compressed, in memory too. Each read then pays for unpacking.
	Compressed bool
}
