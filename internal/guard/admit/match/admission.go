package match

import "github.com/keelson-io/keelson/kind"

// Admission is a rule that spans kinds. It sees objects in the version of the request. On a create old
// is nil; on a delete obj is nil; for an action obj is the action's input. An error that is not an API
// status reaches the client as Forbidden.
type Admission struct {
	// Name is the rule's usual name, such as "ServiceAccount".
	Name string
	// Resources limits the rule to these resources, named as in kind.Reader, and their subresources.
	// With none it sees every write.
	Resources []string
	// Mutate may change obj, and nothing else. If a webhook or a policy then changes obj, it runs once more, and
	// must not repeat its own changes.
	Mutate func(c *kind.Call, obj, old kind.Object) error
	// Validate sees obj as it will be stored, and must not change it.
	Validate func(c *kind.Call, obj, old kind.Object) error
}
