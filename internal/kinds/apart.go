package kinds

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-io/keelson/internal/kinds/crd"
	"github.com/keelson-io/keelson/kind"
)

// Leases is the name under which Leases are stored.
const Leases = "leases.coordination.k8s.io"

// CheckApart returns why a resource cannot have a store of its own, if so.
func CheckApart(resource string) error {
	if err := CheckStoredName(resource); err != nil {
		return err
	}
	if reason := whyInMainStore(resource); reason != "" {
		return errors.New("they must stay in the main store, because " + reason)
	}
	return nil
}

// CheckStoredName accepts the name under which a built-in resource is stored, and one that a definition could have.
func CheckStoredName(resource string) error {
	given := schema.ParseGroupResource(strings.ToLower(resource))
	var meant string
	ownGroup := given.Group == "keelson.dev"
	for _, k := range All(Options{}) {
		if k.Do != nil {
			continue
		}
		stored := k.StoredAs().GroupResource().String()
		if stored == resource {
			return nil
		}
		ownGroup = ownGroup || k.Group == given.Group
		named := given.Resource == k.Plural || given.Resource == strings.ToLower(k.Kind) || slices.Contains(k.ShortNames, given.Resource)
		if named && meant == "" && (given.Group == k.Group || !strings.Contains(given.Group, ".")) {
			meant = stored
		}
	}
	switch {
	case meant != "":
		return fmt.Errorf("that resource is stored as %q; use that name", meant)
	case ownGroup || !strings.Contains(given.Group, ".") || len(validation.IsDNS1123Subdomain(resource)) > 0:
		return fmt.Errorf("there is no such resource; give the plural and the group, such as events, %s or widgets.example.com", Leases)
	}
	return nil
}

// whyInMainStore returns "" for a resource that no request for another depends on or changes.
func whyInMainStore(resource string) string {
	switch resource {
	case "events", Leases, "podtemplates", "replicationcontrollers", "ingresses.networking.k8s.io", "networkpolicies.networking.k8s.io":
		return ""
	case "pods", "poddisruptionbudgets.policy":
		return "an eviction changes a Pod and its disruption budget in one transaction"
	case "services", "ipaddresses.networking.k8s.io":
		return "a Service claims its addresses and ports in one transaction"
	case "resourcequotas", "persistentvolumeclaims", "resourceclaims.resource.k8s.io":
		return "an object and its charge to a quota are written in one transaction"
	case "namespaces", crd.Resource:
		return "creating an object is conditional on its namespace and its definition"
	}
	switch group := schema.ParseGroupResource(resource).Group; {
	case group == "apps", group == "batch", group == "autoscaling":
		return ""
	case slices.ContainsFunc(All(Options{}), func(k *kind.Kind) bool { return k.Group == group }):
		return "the server needs them to start or to judge other requests; " +
			"Events, Leases, workloads other than Pods, and custom resources can have stores of their own"
	}
	return ""
}
