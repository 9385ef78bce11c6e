package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/agent/client"
	"github.com/keelson-io/keelson/internal/agent/pods"
	"github.com/keelson-io/keelson/internal/api/codec"
)

const (
	validTimeHeader = "Keelson-Valid-Time"
	metadataOnly    = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	// late is the age from which a report says when it held.
	late = time.Second
)

// Await implements pods.Sink.
func (l *Link) Await(ctx context.Context, failures, waiting int) error {
	if failures > 0 {
		_ = l.Pace.Retry(ctx, failures)
	}
	return l.Pace.Write(ctx, waiting)
}

// SetStatus implements pods.Sink.
func (l *Link) SetStatus(ctx context.Context, pod *corev1.Pod, status *corev1.PodStatus, since time.Time) (string, error) {
	patch, err := patchOf(pod, *status)
	if err != nil {
		return "", fmt.Errorf("%w: %w", pods.ErrRefused, err)
	}
	request := client.Request{
		Method: http.MethodPatch, Path: podPath(pod) + "/status", ContentType: string(types.StrategicMergePatchType), Body: patch,
		Accept: metadataOnly,
	}
	if time.Since(since) >= late {
		request.Header = http.Header{validTimeHeader: {since.UTC().Format(time.RFC3339Nano)}}
	}
	var version writtenVersion
	_, err = l.Client.Do(ctx, request, &version)
	if request.Header != nil && (apierrors.IsBadRequest(err) || apierrors.IsForbidden(err)) {
		// The node's clock is ahead, or it may not backdate. The status matters more than its time.
		request.Header = nil
		_, err = l.Client.Do(ctx, request, &version)
	}
	return string(version), outcome(err)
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

// writtenVersion takes the resourceVersion from an object's JSON, and reads no further.
type writtenVersion string

// ReadFrom implements io.ReaderFrom.
func (v *writtenVersion) ReadFrom(object io.Reader) (int64, error) {
	for d := jsontext.NewDecoder(object); ; {
		token, err := d.ReadToken()
		if err != nil {
			return d.InputOffset(), err
		}
		if _, tokens := d.StackIndex(d.StackDepth()); d.StackDepth() == 2 && tokens%2 == 0 && d.StackPointer() == "/metadata/resourceVersion" {
			*v = writtenVersion(token.String())
			return d.InputOffset(), nil
		}
	}
}

// lists are the members of a status that a patch spells in a way of its own.
type lists struct {
	Conditions []condition         `json:"conditions"`
	PodIPs     []map[string]string `json:"podIPs,omitempty"`
	HostIPs    []map[string]string `json:"hostIPs,omitempty"`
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

// patchOf sets the node's part of a status and leaves the rest, such as the conditions of others. The UID keeps it
// from a later Pod of the same name.
func patchOf(pod *corev1.Pod, status corev1.PodStatus) ([]byte, error) {
	own := lists{
		PodIPs:  replacing(status.PodIPs, func(ip corev1.PodIP) string { return ip.IP }),
		HostIPs: replacing(status.HostIPs, func(ip corev1.HostIP) string { return ip.IP }),
	}
	orNull := func(text string) *string {
		if text == "" {
			return nil
		}
		return &text
	}
	for _, c := range status.Conditions {
		own.Conditions = append(own.Conditions,
			condition{c.Type, c.Status, c.LastTransitionTime, status.ObservedGeneration, orNull(c.Reason), orNull(c.Message)})
	}
	status.Conditions, status.PodIPs, status.HostIPs = nil, nil, nil
	patch, uidErr := codec.AppendJSON(append(make([]byte, 0, 2<<10), `{"metadata":{"uid":`...), &pod.UID)
	patch, statusErr := codec.AppendJSON(append(patch, `},"status":`...), &status)
	// The two objects become one. The first is never empty, since it has a phase.
	seam := len(patch) - 1
	patch, err := codec.AppendJSON(patch[:seam], &own)
	if err := errors.Join(uidErr, statusErr, err); err != nil {
		return nil, err
	}
	patch[seam] = ','
	return append(patch, '}'), nil
}

// replacing returns a list of addresses that takes the place of the Pod's, where a plain one would be merged into it.
func replacing[T any](items []T, ip func(T) string) (list []map[string]string) {
	for _, item := range items {
		list = append(list, map[string]string{"ip": ip(item)})
	}
	if list != nil {
		list = append(list, map[string]string{"$patch": "replace"})
	}
	return list
}
