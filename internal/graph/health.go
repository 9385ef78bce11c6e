package graph

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/client"
)

const (
	// maxWarnings is how many are kept for an object.
	maxWarnings = 3
	// maxEvents bounds the warnings that are read of one namespace.
	maxEvents = 10_000
)

// judge takes an object's phase and conditions from its status, which need not have the usual form.
func (n *Node) judge(text json.RawMessage) {
	var status struct {
		Phase      string      `json:"phase"`
		Conditions []Condition `json:"conditions"`
	}
	_ = json.Unmarshal(text, &status) // What fits has been filled in.
	n.Phase, n.Broken = status.Phase, status.Phase == "Failed" || status.Phase == "Lost"
	for _, c := range status.Conditions {
		if c.Type != "" {
			// What has run to its end is not ready, and need not be.
			c.Failing = n.Phase != "Succeeded" && isFailing(c)
			n.Conditions, n.Broken = append(n.Conditions, c), n.Broken || c.Failing
		}
	}
}

// isFailing goes by the words that condition types end with, since nothing states whether True is good.
func isFailing(c Condition) bool {
	endsWith := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.HasSuffix(c.Type, word) })
	}
	if endsWith("Degraded", "Denied", "Error", "Failed", "Failure", "NotReady", "Pressure", "Stalled", "Unavailable") {
		return c.Status == "True"
	}
	// Only a Deployment's Progressing is known to be bad when it is false, and then it has this reason.
	return c.Reason == "ProgressDeadlineExceeded" || c.Status != "True" && endsWith(
		"AbleToScale", "Accepted", "Available", "Established", "Healthy", "Initialized", "Programmed", "Ready", "ResolvedRefs",
		"Scheduled", "Synced")
}

// addWarnings gives the nodes their recent warnings. Those of an object that has no namespace are kept in "default".
func (b *builder) addWarnings(ctx context.Context) error {
	var namespaces, refused []string
	present := map[corev1.ObjectReference]*Node{}
	for _, n := range b.graph.Nodes {
		if n.State == Present {
			present[corev1.ObjectReference{Kind: n.Kind, Namespace: n.Namespace, Name: n.Name}] = n
			namespaces = append(namespaces, cmp.Or(n.Namespace, "default"))
		}
	}
	slices.Sort(namespaces)
	for _, namespace := range slices.Compact(namespaces) {
		read := 0
		path := "/api/v1/namespaces/" + url.PathEscape(namespace) + "/events?fieldSelector=type%3DWarning"
		err := b.api.List(ctx, path, func(item json.RawMessage) error {
			var e corev1.Event
			if read++; read > maxEvents {
				return errTooMany
			} else if err := json.Unmarshal(item, &e); err != nil {
				return err
			}
			about := e.InvolvedObject
			n := present[corev1.ObjectReference{Kind: about.Kind, Namespace: about.Namespace, Name: about.Name}]
			// A kubelet gives its node's name for a uid.
			if w := warningOf(&e); n != nil && slices.Contains([]string{"", n.UID, n.Name}, string(about.UID)) && !w.Last.Before(b.options.Since) {
				n.Warnings = append(n.Warnings, w)
				slices.SortStableFunc(n.Warnings, func(a, b Warning) int { return b.Last.Compare(a.Last) })
				n.Warnings = n.Warnings[:min(len(n.Warnings), maxWarnings)]
			}
			return nil
		})
		if errors.Is(err, errTooMany) || client.IsRefusal(err) {
			refused = append(refused, namespace)
		} else if err != nil {
			return err
		}
	}
	if refused != nil {
		b.note("warnings may be left out: not all events in %s could be listed", strings.Join(refused, ", "))
	}
	return nil
}

func warningOf(e *corev1.Event) Warning {
	w := Warning{Reason: e.Reason, Message: e.Message, Count: max(e.Count, 1)}
	if w.Last = cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time); e.Series != nil {
		w.Count, w.Last = e.Series.Count, e.Series.LastObservedTime.Time
	}
	w.Last = w.Last.UTC()
	return w
}
