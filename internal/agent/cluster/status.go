package cluster

import (
	"context"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/agent/client"
	"github.com/keelson-io/keelson/internal/agent/pods"
)

const (
	validTimeHeader = "Keelson-Valid-Time"
	metadataOnly    = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	// late is the age from which a report says when it held.
	late = time.Second
)

// Await implements pods.Sink.
func (l *Link) Await(ctx context.Context, failures int) error {
	if failures > 0 {
		_ = l.Pace.Retry(ctx, failures)
	}
	return l.Pace.Write(ctx)
}

// SetStatus implements pods.Sink.
func (l *Link) SetStatus(ctx context.Context, pod *corev1.Pod, status *corev1.PodStatus, since time.Time) (string, error) {
	request := client.Request{
		Method: http.MethodPatch, Path: podPath(pod) + "/status", ContentType: string(types.StrategicMergePatchType), Body: patchOf(pod, status),
		Accept: metadataOnly,
	}
	if time.Since(since) >= late {
		request.Header = http.Header{validTimeHeader: {since.UTC().Format(time.RFC3339Nano)}}
	}
	var answer struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
	}
	_, err := l.Client.Do(ctx, request, &answer)
	if request.Header != nil && (apierrors.IsBadRequest(err) || apierrors.IsForbidden(err)) {
		// The node's clock is ahead, or it may not backdate. The status matters more than its time.
		request.Header = nil
		_, err = l.Client.Do(ctx, request, &answer)
	}
	return answer.Metadata.ResourceVersion, outcome(err)
}

// Stopped implements pods.Sink.
func (l *Link) Stopped(ctx context.Context, pod *corev1.Pod) error {
	_, err := l.Client.Do(ctx, client.Request{Method: http.MethodDelete, Path: podPath(pod), Body: &metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID},
	}}, nil)
	return outcome(err)
}

func podPath(pod *corev1.Pod) string {
	return "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name
}

// outcome takes a Pod that has gone for a success. A certificate that has expired may yet be replaced.
func outcome(err error) error {
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case client.Refused(err) && !apierrors.IsUnauthorized(err):
		return fmt.Errorf("%w: %w", pods.ErrRefused, err)
	}
	return err
}

// patch sets the node's part of a status and leaves the rest, such as the conditions of others. The UID keeps it
// from a later Pod of the same name.
type patch struct {
	Metadata struct {
		UID types.UID `json:"uid"`
	} `json:"metadata"`
	Status struct {
		*corev1.PodStatus
		Conditions []condition `json:"conditions"`
		PodIPs     []any       `json:"podIPs,omitempty"`
		HostIPs    []any       `json:"hostIPs,omitempty"`
	} `json:"status"`
}

// condition has a null for each text that is to be removed.
type condition struct {
	Type               corev1.PodConditionType `json:"type"`
	Status             corev1.ConditionStatus  `json:"status"`
	LastTransitionTime metav1.Time             `json:"lastTransitionTime"`
	ObservedGeneration int64                   `json:"observedGeneration"`
	Reason             *string                 `json:"reason"`
	Message            *string                 `json:"message"`
}

func patchOf(pod *corev1.Pod, status *corev1.PodStatus) *patch {
	p := &patch{}
	p.Metadata.UID, p.Status.PodStatus = pod.UID, status
	p.Status.PodIPs, p.Status.HostIPs = replacing(status.PodIPs), replacing(status.HostIPs)
	orNull := func(text string) *string {
		if text == "" {
			return nil
		}
		return &text
	}
	for _, c := range status.Conditions {
		p.Status.Conditions = append(p.Status.Conditions,
			condition{c.Type, c.Status, c.LastTransitionTime, status.ObservedGeneration, orNull(c.Reason), orNull(c.Message)})
	}
	return p
}

// replacing returns a list that takes the place of the Pod's, where a plain one would be merged into it.
func replacing[T any](items []T) (list []any) {
	for _, item := range items {
		list = append(list, item)
	}
	if list != nil {
		list = append(list, map[string]string{"$patch": "replace"})
	}
	return list
}
