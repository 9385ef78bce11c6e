package v1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-io/keelson/kind"
)

// Each, as the workspace or the namespace of a StorageQuota, gives every one of them those limits by itself.
const Each = "*"

// StorageQuota limits what a workspace, a namespace, or a resource within either may store. It is in no namespace, and
// one for another workspace is in the root, so that whom it limits cannot change it.
type StorageQuota struct {
	metav1.TypeMeta   `json:",inline" doc:"StorageQuota limits what a workspace, a namespace, or a resource within either may store."`
	metav1.ObjectMeta `json:"metadata"`

	Spec   StorageQuotaSpec   `json:"spec" doc:"What is limited, and to how much."`
	Status StorageQuotaStatus `json:"status,omitzero" doc:"What is used, as of a moment ago."`
}

// DeepCopyObject implements runtime.Object.
func (q *StorageQuota) DeepCopyObject() runtime.Object { return kind.Copy(q) }

// StorageQuotaSpec says what a StorageQuota covers, and its limits.
type StorageQuotaSpec struct {
	Workspace string `json:"workspace,omitempty" doc:"In the root only: a workspace, or * for each by itself. The default is the quota's own."`
	Namespace string `json:"namespace,omitempty" doc:"A namespace, or * for each by itself. The default is the whole workspace."`
	Resource  string `json:"resource,omitempty" doc:"A plural with its group, such as secrets or deployments.apps. The default is all."`

	Hard StorageLimits `json:"hard" doc:"The limits. At least one is needed."`
}

// StorageLimits are those of a StorageQuota. One that is nil does not apply.
type StorageLimits struct {
	Bytes     *resource.Quantity `json:"bytes,omitempty" doc:"For live objects and history together. History is trimmed to make room."`
	Objects   *int64             `json:"objects,omitempty" doc:"The most live objects."`
	WriteRate *resource.Quantity `json:"writeRate,omitempty" doc:"Bytes a second, counted by the size of each object that is stored."`
}

// StorageQuotaStatus is what is used of a StorageQuota. For one that covers each workspace or namespace, it is the fullest.
type StorageQuotaStatus struct {
	Used      *StorageUsage `json:"used,omitempty" doc:"What is stored."`
	Workspace string        `json:"workspace,omitempty" doc:"If the spec has *, the fullest workspace, whose usage is shown."`
	Namespace string        `json:"namespace,omitempty" doc:"If the spec has *, the fullest namespace, whose usage is shown."`
}

// StorageUsage is what something stores.
type StorageUsage struct {
	Objects      int64 `json:"objects" doc:"The number of live objects."`
	LiveBytes    int64 `json:"liveBytes" doc:"The size of the live objects."`
	HistoryBytes int64 `json:"historyBytes" doc:"The size of their earlier versions, and of deleted objects, before compression."`
}
