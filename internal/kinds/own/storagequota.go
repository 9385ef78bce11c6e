package own

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/bytesize"
	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

// StorageQuota returns the kind. Package storagequota enforces its objects.
func StorageQuota() *kind.Kind {
	names := kind.Names{GroupVersion: v1.GroupVersion(), Kind: "StorageQuota", Plural: "storagequotas", ShortNames: []string{"squota"}}
	return kind.Stored(names, kind.Rules[*v1.StorageQuota]{
		Prepare:       prepareQuota,
		Validate:      check.With(checkQuota),
		NewGeneration: func(q, old *v1.StorageQuota) bool { return !equality.Semantic.DeepEqual(q.Spec, old.Spec) },
		Parts:         []kind.Part[*v1.StorageQuota]{{Name: "status"}},
		Columns:       quotaColumns(),
	})
}

// prepareQuota warns of a quota that limits nothing yet, which is more often a slip than a plan.
func prepareQuota(c *kind.Call, q, _ *v1.StorageQuota) error {
	spec := q.Spec
	if spec.Workspace != "" && c.WorkspaceID() != 0 {
		return apierrors.NewInvalid(c.Kind.GroupVersionKind().GroupKind(), q.Name, field.ErrorList{field.Forbidden(
			field.NewPath("spec", "workspace"), "only a quota in the root names a workspace; leave it out to limit this one")})
	}
	if err := checkCrowding(c, q); err != nil {
		return err
	}
	if spec.Workspace != "" && spec.Workspace != v1.Each && !c.Has("workspaces."+v1.GroupName, "", spec.Workspace) {
		c.Warn(fmt.Sprintf("there is no workspace %q yet; the quota holds once there is", spec.Workspace))
	}
	if spec.Resource == "" {
		return nil
	}
	if _, err := c.Get(spec.Resource, "", ""); !apierrors.IsNotFound(err) {
		c.Warn(fmt.Sprintf("no objects are stored as %q here; `keelson usage --by resource` shows the names in use", spec.Resource))
	}
	return nil
}

// checkCrowding bounds what a tenant can make its writes cost, each of which is held against every quota that covers it.
func checkCrowding(c *kind.Call, q *v1.StorageQuota) error {
	const most, mostAlike = 1000, 4
	if c.WorkspaceID() == 0 {
		return nil
	}
	all, err := kind.List[*v1.StorageQuota](c, c.Kind.GroupResource().String(), "")
	others, alike := 0, 0
	for _, other := range all {
		same := other.Spec.Namespace == q.Spec.Namespace && other.Spec.Resource == q.Spec.Resource
		switch {
		case other.Name == q.Name && same:
			return nil
		case other.Name == q.Name:
		case same:
			others, alike = others+1, alike+1
		default:
			others++
		}
	}
	if others >= most || alike >= mostAlike {
		return apierrors.NewForbidden(c.Kind.GroupResource(), q.Name, fmt.Errorf(
			"a workspace may have %d quotas, and %d for the same namespace and resource; merge some, or use the namespace *", most, mostAlike))
	}
	return err
}

func checkQuota(at check.At, q, _ *v1.StorageQuota) {
	at, spec := at.Field("spec"), q.Spec
	if spec.Workspace != v1.Each {
		at.Field("workspace").Optional(spec.Workspace, validation.IsDNS1123Label)
	}
	if spec.Namespace != v1.Each {
		at.Field("namespace").Optional(spec.Namespace, validation.IsDNS1123Label)
	}
	at.Field("resource").Optional(spec.Resource, validation.IsDNS1123Subdomain)
	at, hard := at.Field("hard"), spec.Hard
	if hard == (v1.StorageLimits{}) {
		at.Required("give bytes, objects or writeRate")
	}
	check.NotNegativeIfSet(at, "objects", hard.Objects)
	checkBytes(at.Field("bytes"), hard.Bytes, 0)
	checkBytes(at.Field("writeRate"), hard.WriteRate, 1)
}

func checkBytes(at check.At, amount *resource.Quantity, least int64) {
	if amount == nil {
		return
	}
	if bytes, err := bytesize.Of(*amount); err != nil {
		at.Invalid(amount.String(), err.Error())
	} else {
		check.AtLeast(at, bytes, least)
	}
}

func quotaColumns() []kind.Column[*v1.StorageQuota] {
	const none = "-"
	column := func(name, description string, cell func(q *v1.StorageQuota, used v1.StorageUsage) string) kind.Column[*v1.StorageQuota] {
		return kind.Column[*v1.StorageQuota]{Name: name, Description: description, Cell: func(q *v1.StorageQuota, _ time.Time) any {
			return cmp.Or(cell(q, *cmp.Or(q.Status.Used, new(v1.StorageUsage))), none)
		}}
	}
	amount := func(q *resource.Quantity) string {
		if q == nil {
			return none
		}
		return q.String()
	}
	type quota = v1.StorageQuota
	type usage = v1.StorageUsage
	return []kind.Column[*quota]{
		kind.NameColumn[*quota](),
		column("Workspace", "The workspace that is limited.", func(q *quota, _ usage) string { return q.Spec.Workspace }),
		column("Namespace", "The namespace that is limited.", func(q *quota, _ usage) string { return q.Spec.Namespace }),
		column("Resource", "The resource that is limited.", func(q *quota, _ usage) string { return q.Spec.Resource }),
		column("Objects", "The live objects, and their limit.", func(q *quota, used usage) string {
			if q.Spec.Hard.Objects == nil {
				return fmt.Sprint(used.Objects)
			}
			return fmt.Sprint(used.Objects, "/", *q.Spec.Hard.Objects)
		}),
		column("Live", "The size of the live objects.", func(_ *quota, used usage) string { return bytesize.Format(used.LiveBytes) }),
		column("History", "The size of the history.", func(_ *quota, used usage) string { return bytesize.Format(used.HistoryBytes) }),
		column("Limit", "The limit on both together.", func(q *quota, _ usage) string { return amount(q.Spec.Hard.Bytes) }),
		column("Rate", "The limit on bytes written a second.", func(q *quota, _ usage) string { return amount(q.Spec.Hard.WriteRate) }),
		kind.AgeColumn[*quota](),
	}
}
