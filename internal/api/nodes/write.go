package nodes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/guard/flow"
	"github.com/keelson-io/keelson/kind"
)

const (
	leases = "leases." + coordinationv1.GroupName

	// These are the controller manager's reasons, which dashboards and alerts know.
	reasonSilent    = "NodeStatusUnknown"
	reasonNeverTold = "NodeStatusNeverUpdated"
)

// request returns one that is made in the node's name, and so is held to what a node may write.
func (id nodeID) request(verb string, ticket *flow.Ticket) *rest.Request {
	return &rest.Request{
		Workspace: id.workspace, Verb: verb, Name: id.name, UserAgent: "keelson-agent", Ticket: ticket,
		User: &user.DefaultInfo{Name: "system:node:" + id.name, Groups: []string{user.NodesGroup, user.AllAuthenticated}},
	}
}

// renewLease writes what a kubelet would, and so satisfies the controller manager.
func (f *Fleet) renewLease(ctx context.Context, ticket *flow.Ticket, id nodeID) error {
	cluster, r, now := f.Service.Reader(id.workspace), id.request("patch", ticket), metav1.NowMicro()
	// A webhook that is down must not make all nodes look dead.
	r.Endpoint, r.Namespace, r.Exempt = cluster.Catalog.Stored(leases), corev1.NamespaceNodeLease, true
	if cluster.Has(leases, r.Namespace, r.Name) {
		r.ContentType = string(types.MergePatchType)
		r.Body = fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, now.UTC().Format(metav1.RFC3339Micro))
		if _, err := f.Service.Do(ctx, r); !apierrors.IsNotFound(err) {
			return err
		}
	}
	node, err := cluster.Get("nodes", "", id.name)
	if err != nil {
		return err
	}
	r.Verb, r.ContentType = "create", ""
	if r.Body, err = codec.AppendJSON(nil, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name: id.name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: id.name, UID: node.GetUID()}},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &id.name, LeaseDurationSeconds: new(int32(grace / time.Second)), RenewTime: &now},
	}); err != nil {
		return err
	}
	if _, err = f.Service.Do(ctx, r); apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// writeReport makes the Node say what a report says, and returns a revision at which it did.
func (f *Fleet) writeReport(ctx context.Context, ticket *flow.Ticket, id nodeID, report *keelsonv1.NodeReport) (int64, error) {
	return f.editNode(ctx, id.request("update", ticket), func(node *corev1.Node) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, keelsonv1.StatusModeLabel, string(report.Mode))
		merge(&node.Status, report.Status, metav1.Now())
	})
}

// merge leaves what others have added: the conditions of a problem detector, or an extended resource.
func merge(status, told *corev1.NodeStatus, now metav1.Time) {
	union := func(into, from corev1.ResourceList) corev1.ResourceList {
		if into == nil {
			return from
		}
		maps.Copy(into, from)
		return into
	}
	status.Capacity, status.Allocatable = union(status.Capacity, told.Capacity), union(status.Allocatable, told.Allocatable)
	status.Addresses, status.NodeInfo, status.DaemonEndpoints = told.Addresses, told.NodeInfo, told.DaemonEndpoints
	for _, condition := range told.Conditions {
		setCondition(status, condition, now)
	}
	// The controller manager marks a kubelet's conditions Unknown, also those that an agent never has.
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Status == corev1.ConditionUnknown && (c.Reason == reasonSilent || c.Reason == reasonNeverTold)
	})
}

func setCondition(status *corev1.NodeStatus, to corev1.NodeCondition, now metav1.Time) {
	to.LastHeartbeatTime, to.LastTransitionTime = now, now
	i := slices.IndexFunc(status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == to.Type })
	if i < 0 {
		status.Conditions = append(status.Conditions, to)
		return
	}
	if was := status.Conditions[i]; was.Status == to.Status {
		if to.LastTransitionTime = was.LastTransitionTime; was.Reason == to.Reason && was.Message == to.Message {
			return
		}
	}
	status.Conditions[i] = to
}

// editNode writes a Node's status unless edit leaves it as it is, and returns the revision of the outcome.
func (f *Fleet) editNode(ctx context.Context, r *rest.Request, edit func(*corev1.Node)) (int64, error) {
	for attempt := 1; ; attempt++ {
		cluster := f.Service.Reader(r.Workspace)
		was, err := kind.Get[*corev1.Node](cluster, "nodes", "", r.Name)
		if err != nil {
			return 0, err
		}
		node := was.DeepCopy()
		if edit(node); equality.Semantic.DeepEqual(node.Status, was.Status) && maps.Equal(node.Labels, was.Labels) {
			return strconv.ParseInt(was.ResourceVersion, 10, 64)
		}
		r.Endpoint, node.ManagedFields = cluster.Catalog.Find(corev1.SchemeGroupVersion.WithResource("nodes"), "status"), nil
		if r.Body, err = codec.AppendJSON(nil, node); err != nil {
			return 0, err
		}
		written, err := f.Service.Do(ctx, r)
		if err == nil {
			return strconv.ParseInt(written.Value.(kind.Object).GetResourceVersion(), 10, 64)
		}
		if !apierrors.IsConflict(err) || attempt == 5 {
			return 0, err
		}
	}
}
