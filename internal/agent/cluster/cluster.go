// Package cluster ties a node's Pods to a server: it registers the Node, follows the Pods that are bound to it, writes
// their status and fetches their inputs, all with no more than a node's rights.
package cluster

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keelson-io/keelson/internal/agent/client"
	"github.com/keelson-io/keelson/internal/agent/pace"
	"github.com/keelson-io/keelson/internal/agent/pods"
)

// leastWatch and twice that bound how long one watch lasts. The next goes on from where it ended.
const leastWatch = 10 * time.Minute

// Link is one node's. It is the pods.Sink and the inputs.Source of that node.
type Link struct {
	Node   *corev1.Node
	Client *client.Client
	Pace   *pace.Pace
	Logger *slog.Logger
}

// Register makes the Node, or gives one that exists its labels.
func (l *Link) Register(ctx context.Context) error {
	err := l.Client.Post(ctx, "/api/v1/nodes", l.Node, nil)
	if apierrors.IsAlreadyExists(err) {
		_, err = l.Client.Do(ctx, client.Request{
			Method: http.MethodPatch, Path: "/api/v1/nodes/" + l.Node.Name, ContentType: string(types.MergePatchType),
			Body: map[string]any{"metadata": map[string]any{"labels": l.Node.Labels}},
		}, nil)
	}
	return err
}

// Follow passes the node's Pods to a set until ctx ends. It drops one only when a server has said that it is gone.
func (l *Link) Follow(ctx context.Context, set *pods.Set) {
	f := follower{set: set}
	for failures := 0; ctx.Err() == nil; {
		limit, began := leastWatch+rand.N(leastWatch), time.Now()
		err := client.Watch(ctx, l.Client, "/api/v1/pods", f.query(l.Node.Name, limit), func(what watch.EventType, pod *corev1.Pod) bool {
			if failures > 1 {
				l.Logger.Info("the server answers again")
			}
			failures = 0
			f.take(what, pod)
			return true
		})
		// A store that was restored does not know the revisions that came after its backup.
		lost := apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
		if lost && f.version != "" {
			f.version = ""
			continue
		}
		if lasted := time.Since(began); err == nil && lasted >= limit-time.Second {
			continue
		} else if lasted > time.Minute {
			failures = 0
		}
		if failures++; failures == 2 && ctx.Err() == nil {
			l.Logger.Warn("cannot follow the node's Pods; those that run keep running", "error", err)
		}
		// A server that has restarted would search its log for each node's changes, where a list costs it only that
		// node's Pods.
		f.version = ""
		l.Pace.RetryWatch(ctx, failures)
	}
}

// follower is how far the watches have come.
type follower struct {
	set *pods.Set
	// version is where to go on from. Until there is one, listed gathers the Pods that exist.
	version string
	listed  map[types.UID]bool
}

func (f *follower) query(node string, limit time.Duration) url.Values {
	query := url.Values{
		"fieldSelector": {"spec.nodeName=" + node}, "allowWatchBookmarks": {"true"}, "timeoutSeconds": {strconv.Itoa(int(limit.Seconds()))},
	}
	if f.version != "" {
		query.Set("resourceVersion", f.version)
		return query
	}
	f.listed = map[types.UID]bool{}
	query.Set("sendInitialEvents", "true")
	query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchNotOlderThan))
	return query
}

func (f *follower) take(what watch.EventType, pod *corev1.Pod) {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	switch {
	case what == watch.Deleted:
		f.set.Drop(pod.UID)
	case what == watch.Bookmark:
		if f.listed != nil && pod.Annotations[metav1.InitialEventsAnnotationKey] == "true" {
			f.set.Retain(f.listed)
			f.listed = nil
		}
	case !mirror:
		pod.ManagedFields = nil // A third of its size, and of no use here.
		if f.set.Put(pod); f.listed != nil {
			f.listed[pod.UID] = true
		}
	}
	if f.listed == nil {
		f.version = pod.ResourceVersion
	}
}
