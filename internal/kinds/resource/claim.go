package resource

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	v1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

type (
	claim    = v1.ResourceClaim
	template = v1.ResourceClaimTemplate
)

func claims() *kind.Kind {
	return define(kind.Names{Kind: "ResourceClaim", Plural: "resourceclaims", Namespaced: true}, kind.Rules[*claim]{
		Default: defaultClaim,
		Prepare: func(call *kind.Call, c, old *claim) error {
			return prepareRequests(call, c, c.Spec.Devices.Requests, old == nil)
		},
		Validate: check.With(func(at check.At, c, old *claim) {
			if old == nil || !checkUnchanged(at.Field("spec"), c.Spec, old.Spec) {
				checkDevices(at.Field("spec", "devices"), c.Spec.Devices)
			}
		}),
		Parts:   []kind.Part[*claim]{claimStatus()},
		Columns: []kind.Column[*claim]{textColumn("State", "How far the claim has come.", stateCell)},
	})
}

func claimTemplates() *kind.Kind {
	names := kind.Names{Kind: "ResourceClaimTemplate", Plural: "resourceclaimtemplates", Namespaced: true}
	return define(names, kind.Rules[*template]{
		Default: func(t *template) { defaultRequests(&t.Spec.Spec.Devices) },
		Prepare: func(call *kind.Call, t, old *template) error {
			return prepareRequests(call, t, t.Spec.Spec.Devices.Requests, old == nil)
		},
		Validate: check.With(func(at check.At, t, old *template) {
			if old == nil || !checkUnchanged(at.Field("spec"), t.Spec, old.Spec) {
				checkTemplateMeta(at.Field("spec", "metadata"), t.Spec.ObjectMeta)
				checkDevices(at.Field("spec", "spec", "devices"), t.Spec.Spec.Devices)
			}
		}),
	})
}

func defaultClaim(c *claim) {
	defaultRequests(&c.Spec.Devices)
	for _, r := range results(c) {
		defaultTolerations(r.Tolerations)
	}
	for i := range c.Status.Devices {
		c.Status.Devices[i].Conditions = nilIfEmpty(c.Status.Devices[i].Conditions)
	}
}

// nilIfEmpty gives a list that is encoded even when it is empty one stored form.
func nilIfEmpty[T any](list []T) []T {
	if len(list) == 0 {
		return nil
	}
	return list
}

func defaultRequests(devices *v1.DeviceClaim) {
	devices.Requests = nilIfEmpty(devices.Requests)
	fill := func(mode *v1.DeviceAllocationMode, count *int64, tolerations []v1.DeviceToleration) {
		if *mode = cmp.Or(*mode, v1.DeviceAllocationModeExactCount); *mode == v1.DeviceAllocationModeExactCount {
			*count = cmp.Or(*count, 1)
		}
		defaultTolerations(tolerations)
	}
	for _, request := range devices.Requests {
		if r := request.Exactly; r != nil {
			fill(&r.AllocationMode, &r.Count, r.Tolerations)
		}
		for i := range request.FirstAvailable {
			r := &request.FirstAvailable[i]
			fill(&r.AllocationMode, &r.Count, r.Tolerations)
		}
	}
}

func prepareRequests(call *kind.Call, obj kind.Object, requests []v1.DeviceRequest, isNew bool) error {
	for i, request := range requests {
		for j := range request.FirstAvailable {
			request.FirstAvailable[j].DerivedAttributes = nil
		}
		if request.Exactly == nil {
			continue
		}
		request.Exactly.DerivedAttributes = nil
		if isNew && ptr.Deref(request.Exactly.AdminAccess, false) {
			if err := allowAdminAccess(call, obj, field.NewPath("spec", "devices", "requests").Index(i)); err != nil {
				return err
			}
		}
	}
	return nil
}

// allowAdminAccess lets only claims in namespaces with the right label use devices that others hold.
func allowAdminAccess(call *kind.Call, obj kind.Object, path *field.Path) error {
	namespace, err := kind.Get[*corev1.Namespace](call, "namespaces", "", call.Namespace)
	if err != nil || namespace.Labels[v1.DRAAdminNamespaceLabelKey] == "true" {
		return err
	}
	cause := field.Forbidden(path.Child("adminAccess"), "the namespace needs the label "+v1.DRAAdminNamespaceLabelKey+"=true")
	return apierrors.NewInvalid(call.Kind.GroupVersionKind().GroupKind(), obj.GetName(), field.ErrorList{cause})
}

func checkTemplateMeta(at check.At, m metav1.ObjectMeta) {
	at.Field("labels").Labels(m.Labels)
	at.Field("annotations").Annotations(m.Annotations)
	// The names are those in the causes that clients get from Kubernetes, "uID" too.
	for _, f := range []struct {
		name string
		set  bool
	}{
		{"name", m.Name != ""}, {"generateName", m.GenerateName != ""}, {"namespace", m.Namespace != ""},
		{"selfLink", m.GetSelfLink() != ""}, {"uID", m.UID != ""}, {"resourceVersion", m.ResourceVersion != ""},
		{"generation", m.Generation != 0}, {"creationTimestamp", !m.CreationTimestamp.IsZero()},
		{"deletionTimestamp", m.DeletionTimestamp != nil}, {"deletionGracePeriodSeconds", m.DeletionGracePeriodSeconds != nil},
		{"ownerReferences", m.OwnerReferences != nil}, {"finalizers", m.Finalizers != nil},
		{"managedFields", m.ManagedFields != nil},
	} {
		if f.set {
			at.Field(f.name).Forbidden("a template has only labels and annotations")
		}
	}
}

func stateCell(c *claim) string {
	var words []string
	if c.DeletionTimestamp != nil {
		words = append(words, "deleted")
	}
	if c.Status.Allocation != nil {
		words = append(words, "allocated")
	}
	if len(c.Status.ReservedFor) > 0 {
		words = append(words, "reserved")
	}
	return cmp.Or(strings.Join(words, ","), "pending")
}
