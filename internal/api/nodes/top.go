package nodes

import (
	"cmp"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/httpapi"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/state"
)

const (
	metricsGroup   = "metrics.k8s.io"
	metricsVersion = "v1beta1"
)

// metrics is a NodeMetrics or a PodMetrics. The module that has those types would add both to every start.
type metrics struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Timestamp  metav1.Time         `json:"timestamp"`
	Window     metav1.Duration     `json:"window"`
	Usage      corev1.ResourceList `json:"usage,omitempty"`
	Containers []containerMetrics  `json:"containers,omitempty"`
}

type containerMetrics struct {
	Name  string              `json:"name"`
	Usage corev1.ResourceList `json:"usage"`
}

// Metrics returns the API of kubectl top and of autoscalers. A workspace has it while it has a Node that an agent runs.
func (f *Fleet) Metrics() httpapi.Offered {
	verbs := []string{"get", "list"}
	return httpapi.Offered{
		GroupVersion: schema.GroupVersion{Group: metricsGroup, Version: metricsVersion},
		Resources: []metav1.APIResource{
			{Name: "nodes", Kind: "NodeMetrics", Verbs: verbs}, {Name: "pods", Kind: "PodMetrics", Namespaced: true, Verbs: verbs},
		},
		Present: func(cluster *catalog.Reader) bool {
			for stored := range cluster.View.Collection(cluster.Key("nodes", "", "").Scope).From("", "") {
				if modeOf(stored) != "" {
					return true
				}
			}
			return false
		},
		Serve: f.serveMetrics,
	}
}

func (f *Fleet) serveMetrics(w http.ResponseWriter, r *http.Request, cluster *catalog.Reader, asked authorizer.Attributes) error {
	plural, namespace, name := asked.GetResource(), asked.GetNamespace(), asked.GetName()
	kind := map[string]string{"nodes": "NodeMetrics", "pods": "PodMetrics"}[plural]
	what := schema.GroupResource{Group: metricsGroup, Resource: plural}
	switch verb := asked.GetVerb(); {
	case kind == "" || asked.GetSubresource() != "" || plural == "nodes" && namespace != "":
		return rest.Failure(http.StatusNotFound, metav1.StatusReasonNotFound, "the server could not find the requested resource")
	case verb != "get" && verb != "list":
		return apierrors.NewMethodNotSupported(what, verb)
	}
	selected, err := selection(r)
	if err != nil {
		return err
	}
	q := question{Workspace: cluster.Workspace, Containers: plural == "pods", Namespace: namespace}
	if plural == "nodes" {
		q.Name = name
	}
	known, now := f.gather(r.Context(), q), time.Now()

	typed, items := metav1.TypeMeta{APIVersion: metricsGroup + "/" + metricsVersion, Kind: kind}, []metrics{}
	for stored := range cluster.View.Collection(cluster.Key(plural, "", "").Scope).From(namespace, name) {
		if namespace != "" && stored.Namespace != namespace || name != "" && stored.Name != name {
			break
		}
		// A node's word counts only for the Pods that are bound to it.
		report := known[stored.Name]
		if plural == "pods" {
			report = known[stored.Field("spec.nodeName")]
		}
		if report.Usage == nil || report.Age.Duration > grace || !selected(stored) {
			continue
		}
		item := metrics{Timestamp: metav1.NewTime(now.Add(-report.Age.Duration)), Window: report.Usage.Window}
		if plural == "nodes" {
			item.Usage = quantities(report.Usage.Figures)
		} else if item.Containers = containersOf(stored, report.Usage); item.Containers == nil {
			continue
		}
		item.ObjectMeta = metav1.ObjectMeta{Namespace: stored.Namespace, Name: stored.Name, Labels: stored.Labels().Map(), CreationTimestamp: metav1.NewTime(now)}
		items = append(items, item)
	}

	switch {
	case asked.GetVerb() == "list":
		return answer(w, map[string]any{"kind": kind + "List", "apiVersion": typed.APIVersion, "metadata": metav1.ListMeta{}, "items": items})
	case len(items) == 0:
		return apierrors.NewNotFound(what, name)
	}
	items[0].TypeMeta = typed
	return answer(w, items[0])
}

func selection(r *http.Request) (func(*state.Object) bool, error) {
	byLabels, labelErr := labels.Parse(r.URL.Query().Get("labelSelector"))
	byFields, err := fields.ParseSelector(r.URL.Query().Get("fieldSelector"))
	if err = cmp.Or(labelErr, err); err != nil {
		return nil, badRequest("%v", err)
	}
	for _, required := range byFields.Requirements() {
		if required.Field != "metadata.name" && required.Field != "metadata.namespace" {
			return nil, badRequest("%q is not a known field selector: only \"metadata.name\", \"metadata.namespace\"", required.Field)
		}
	}
	return func(o *state.Object) bool {
		return byLabels.Matches(o.Labels()) &&
			(byFields.Empty() || byFields.Matches(fields.Set{"metadata.name": o.Name, "metadata.namespace": o.Namespace}))
	}, nil
}

func containersOf(pod *state.Object, usage *keelsonv1.NodeUsage) (containers []containerMetrics) {
	for _, c := range usage.Containers {
		if c.Pod == pod.Name && c.Namespace == pod.Namespace {
			containers = append(containers, containerMetrics{c.Name, quantities(c.Figures)})
		}
	}
	return containers
}

func quantities(f keelsonv1.Figures) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewScaledQuantity(f.Nanocores, resource.Nano),
		corev1.ResourceMemory: *resource.NewQuantity(f.MemoryBytes, resource.BinarySI),
	}
}
