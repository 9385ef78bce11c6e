package storagequota

import (
	"cmp"
	"context"
	"encoding/json"
	"reflect"
	"strconv"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"

	v1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/rest"
)

// parallelWrites is how many statuses share a flush.
const parallelWrites = 32

// finding is the fullest region of a quota among those that have been surveyed.
type finding struct {
	quota  *quota
	status v1.StorageQuotaStatus
	// whole is set if the finding replaces the stored status even if that is fuller: the workspace that it is about has
	// been surveyed.
	whole bool
}

type findings map[id]*finding

func (all findings) add(s *survey) {
	name, _ := s.keeper.store.View().Tenancy(s.workspace)
	for _, q := range s.quotas {
		f := all[q.id]
		if f == nil {
			f = &finding{quota: q}
			all[q.id] = f
		}
		f.whole = f.whole || q.spec.Workspace != v1.Each || q.status.Workspace == name
		if status := s.status(q, name); q.fuller(status, f.status) {
			f.status = status
		}
	}
}

// status returns that of a quota as far as this workspace goes.
func (s *survey) status(q *quota, workspace string) v1.StorageQuotaStatus {
	fullest := v1.StorageQuotaStatus{Used: new(v1.StorageUsage)}
	for region, used := range s.usage(q) {
		status := v1.StorageQuotaStatus{Used: &used}
		if q.spec.Workspace == v1.Each {
			status.Workspace = workspace
		}
		if q.spec.Namespace == v1.Each {
			status.Namespace = region.Namespace
		}
		if q.fuller(status, fullest) {
			fullest = status
		}
	}
	return fullest
}

func (q *quota) fullness(u *v1.StorageUsage) float64 {
	return max(float64(u.LiveBytes)/float64(q.bytes+1), float64(u.Objects)/float64(q.objects+1))
}

// fuller is a total order, so that among equals every replica shows the same.
func (q *quota) fuller(a, b v1.StorageQuotaStatus) bool {
	if a.Used == nil || b.Used == nil {
		return a.Used != nil
	}
	return cmp.Or(cmp.Compare(q.fullness(a.Used), q.fullness(b.Used)), cmp.Compare(a.Used.HistoryBytes, b.Used.HistoryBytes),
		cmp.Compare(b.Workspace, a.Workspace), cmp.Compare(b.Namespace, a.Namespace)) > 0
}

func (k *Keeper) writeStatuses(ctx context.Context, found findings) error {
	ctx, cancel := context.WithTimeout(ctx, choreTimeout)
	defer cancel()
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	for _, f := range found {
		f.status.Used = cmp.Or(f.status.Used, new(v1.StorageUsage))
		if q := f.quota; !reflect.DeepEqual(f.status, q.status) && (f.whole || q.fuller(f.status, q.status)) {
			writes.Go(func() error { return k.writeStatus(ctx, q, f.status) })
		}
	}
	return writes.Wait()
}

// writeStatus holds only for the version of the quota that was surveyed.
func (k *Keeper) writeStatus(ctx context.Context, q *quota, status v1.StorageQuotaStatus) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch, err := json.Marshal([]operation{
		{"replace", "/metadata/resourceVersion", strconv.FormatInt(q.revision, 10)}, {"add", "/status", status},
	})
	if err != nil {
		return err
	}
	_, err = k.service.Do(ctx, &rest.Request{
		Workspace: q.home, Endpoint: k.service.Reader(q.home).Catalog.Find(v1.GroupVersion().WithResource("storagequotas"), "status"),
		Verb: "patch", Name: q.name, Body: patch, ContentType: string(types.JSONPatchType), UserAgent: "keelson", Exempt: true, Unlimited: true,
		User: &user.DefaultInfo{Name: user.APIServerUser, Groups: []string{user.SystemPrivilegedGroup}},
	})
	switch name, _ := k.store.View().Tenancy(q.home); {
	case apierrors.IsNotFound(err), q.home != 0 && name == "":
		return nil
	case apierrors.IsConflict(err):
		k.chores.report(q.home, []string{q.name})
		return nil
	}
	return err
}
