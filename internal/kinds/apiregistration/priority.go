package apiregistration

// Priority places a version in discovery: its group among the groups, and itself within that. The higher comes first.
type Priority struct{ OfGroup, OfVersion int32 }

// LocalPriority returns the figures that kube-apiserver gives a version that it serves itself, by which others place
// their own, and whether the version is a standard one.
func LocalPriority(group, version string) (_ Priority, standard bool) {
	for _, row := range [...]struct {
		group, version string
		Priority
	}{
		{"apiregistration.k8s.io", "v1", Priority{18000, 15}},
		{"", "v1", Priority{18000, 1}},
		{"apps", "v1", Priority{17800, 15}},
		{"events.k8s.io", "v1", Priority{17750, 15}},
		{"authentication.k8s.io", "v1", Priority{17700, 15}},
		{"authorization.k8s.io", "v1", Priority{17600, 15}},
		{"autoscaling", "v1", Priority{17500, 15}},
		{"autoscaling", "v2", Priority{17500, 30}},
		{"batch", "v1", Priority{17400, 15}},
		{"certificates.k8s.io", "v1", Priority{17300, 15}},
		{"networking.k8s.io", "v1", Priority{17200, 15}},
		{"policy", "v1", Priority{17100, 15}},
		{"rbac.authorization.k8s.io", "v1", Priority{17000, 15}},
		{"storage.k8s.io", "v1", Priority{16800, 15}},
		{"admissionregistration.k8s.io", "v1", Priority{16700, 15}},
		{"apiextensions.k8s.io", "v1", Priority{16700, 15}},
		{"scheduling.k8s.io", "v1", Priority{16600, 15}},
		{"coordination.k8s.io", "v1", Priority{16500, 15}},
		{"node.k8s.io", "v1", Priority{16300, 15}},
		{"discovery.k8s.io", "v1", Priority{16200, 15}},
		{"resource.k8s.io", "v1", Priority{16200, 21}},
		{"flowcontrol.apiserver.k8s.io", "v1", Priority{16100, 21}},
		{"storagemigration.k8s.io", "v1", Priority{15800, 15}},
		{"keelson.dev", "v1", Priority{15000, 15}},
	} {
		if row.group == group && row.version == version {
			return row.Priority, true
		}
	}
	return Priority{1000, 100}, false
}
