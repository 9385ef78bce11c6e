package transfer

// whySkipped returns the reason that an object must not leave its cluster, or "".
func whySkipped(o *object) string {
	const (
		address   = "the address of the source's API server; Keelson publishes its own"
		authority = "the source's certificate authority and address; Keelson has its own"
		process   = "the records of the source's own server processes"
	)
	name := o.Meta.Namespace + "/" + o.Meta.Name
	if kind := o.groupKind().String(); (kind == "Service" || kind == apiServiceKind) && o.ofOwnServer() {
		return "the registration of a group's own server, which trusts only the source; start it with the new kubeconfig"
	}
	switch o.groupKind().String() {
	case "Service", "Endpoints", "EndpointSlice.discovery.k8s.io":
		if name == "default/kubernetes" {
			return address
		}
	case "ConfigMap":
		switch {
		case o.Meta.Name == "kube-root-ca.crt", name == "kube-system/extension-apiserver-authentication", name == "kube-public/cluster-info":
			return authority
		case name == "kube-system/kube-apiserver-legacy-service-account-token-tracking":
			return process
		}
	case "Lease.coordination.k8s.io":
		if name == "kube-system/keelson-controllers" || name == "kube-system/leader-election-controller" ||
			o.hints().Metadata.Labels["apiserver.kubernetes.io/identity"] != "" {
			return process
		}
	case "Secret":
		if o.hints().Type == "kubernetes.io/service-account-token" && o.hints().Data.Token != "" {
			return "tokens that the source signed, which Keelson would refuse; make new ones with kubectl create token"
		}
	case "IPAddress.networking.k8s.io":
		if o.hints().Metadata.Labels["ipaddress.kubernetes.io/managed-by"] == "ipallocator.k8s.io" {
			return "the claims of Services on their addresses, which Keelson makes as each Service arrives"
		}
	case "Workspace.keelson.dev":
		if o.Meta.UID != "" {
			return "workspaces, which would arrive empty; create each, and copy it with its own kubeconfig"
		}
	case apiServiceKind:
		if o.hints().Spec.Service == nil {
			return "the list of the API groups that the source serves itself"
		}
	}
	return ""
}

func (o *object) ofOwnServer() bool { return o.hints().Metadata.Labels["keelson.dev/own-server"] != "" }

// hints are the fields of a few kinds that decide how their objects are copied.
type hints struct {
	Metadata struct {
		Labels map[string]string `json:"labels"`
	} `json:"metadata"`
	// Type and Data are a Secret's.
	Type string `json:"type"`
	Data struct {
		Token string `json:"token"`
	} `json:"data"`
	Spec struct {
		// Service and Version are an APIService's, CIDRs a ServiceCIDR's, and the rest a definition's.
		Service *struct{} `json:"service"`
		Version string    `json:"version"`
		CIDRs   []string  `json:"cidrs"`
		Group   string    `json:"group"`
		Names   struct {
			Kind string `json:"kind"`
		} `json:"names"`
		Versions []struct {
			Name    string `json:"name"`
			Storage bool   `json:"storage"`
		} `json:"versions"`
	} `json:"spec"`
}

func (o *object) hints() (h hints) {
	_ = o.decode(&h) // What has the wrong type stays empty, and the server will name it.
	return h
}
