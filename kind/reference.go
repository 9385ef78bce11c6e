package kind

// Reference declares that a field names another object. A CustomResourceDefinition states the same in JSON or YAML.
type Reference struct {
	// Field is a path such as "spec.volumes[*].secretName", in which [*] stands for each item of a list or a map.
	// The field is either a name, or an object with "name" and any of "group", "resource" and "namespace".
	// Older objects, with "kind" and "apiVersion" or "apiGroup", are understood too.
	Field string `json:"field"`
	// To lists the resources that the field may name, as in "secrets" or "deployments.apps". A field that does not
	// say which it means takes the first. With none, the field must say, and may name any.
	To []string `json:"to,omitempty"`
	// MustBeReadable refuses a write that makes the field name an object which the writer may not get.
	MustBeReadable bool `json:"mustBeReadable,omitempty"`
	// MustExist also refuses one that makes it name a missing object. It implies MustBeReadable, because the
	// answer tells the writer whether the object exists.
	MustExist bool `json:"mustExist,omitempty"`
}
