package core

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

// The most bytes in an event's message, and in each of its short texts.
const (
	maxEventMessage = 1024
	maxEventWord    = 128
)

func eventKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "Event", Plural: "events", Namespaced: true, ShortNames: []string{"ev"},
	}, kind.Rules[*corev1.Event]{
		// Recorders name an event after its object, whose name may be any segment of a path.
		ValidName: func(string, bool) []string { return nil },
		Validate:  check.With(func(at check.At, e, _ *corev1.Event) { checkEvent(at, e, "reportingComponent") }),
		Columns:   eventColumns(),
		Fields: map[string]func(*corev1.Event) string{
			"involvedObject.apiVersion":      func(e *corev1.Event) string { return e.InvolvedObject.APIVersion },
			"involvedObject.kind":            func(e *corev1.Event) string { return e.InvolvedObject.Kind },
			"involvedObject.namespace":       func(e *corev1.Event) string { return e.InvolvedObject.Namespace },
			"involvedObject.name":            func(e *corev1.Event) string { return e.InvolvedObject.Name },
			"involvedObject.uid":             func(e *corev1.Event) string { return string(e.InvolvedObject.UID) },
			"involvedObject.resourceVersion": func(e *corev1.Event) string { return e.InvolvedObject.ResourceVersion },
			"involvedObject.fieldPath":       func(e *corev1.Event) string { return e.InvolvedObject.FieldPath },
			"reason":                         func(e *corev1.Event) string { return e.Reason },
			"reportingComponent":             func(e *corev1.Event) string { return e.ReportingController },
			"source":                         eventComponent,
			"type":                           func(e *corev1.Event) string { return e.Type },
		},
		Traits: quirk.Traits{CreateOnUpdate: true, IgnoresPropagation: true, AnyFinalizer: true},
	})
}

// checkEvent holds the rules of both groups, which differ in the name of one field. An event without an
// eventTime comes from the older recorder, of which little is asked.
func checkEvent(at check.At, e *corev1.Event, controllerField string) {
	older := e.EventTime.IsZero()
	switch about, at := e.InvolvedObject.Namespace, at.Field("involvedObject", "namespace"); {
	case about == "" && e.Namespace != metav1.NamespaceDefault && (older || e.Namespace != metav1.NamespaceSystem):
		at.Invalid(about, "an event about an object without a namespace belongs in the namespace default")
	case about != "" && about != e.Namespace && older:
		at.Invalid(about, "must be the event's own namespace")
	}
	if older {
		return
	}
	at.Field(controllerField).Present(e.ReportingController != "")
	at.Field(controllerField).Is(e.ReportingController, content.IsLabelKey)
	at.Field("reportingInstance").Needs(e.ReportingInstance, atMostBytes(maxEventWord))
	at.Field("action").Needs(e.Action, atMostBytes(maxEventWord))
	at.Field("reason").Needs(e.Reason, atMostBytes(maxEventWord))
	at.Field("message").Is(e.Message, atMostBytes(maxEventMessage))
}

func atMostBytes(most int) check.Format {
	return func(text string) []string {
		if len(text) > most {
			return []string{fmt.Sprintf("may have at most %d bytes", most)}
		}
		return nil
	}
}

func eventColumns() []kind.Column[*corev1.Event] {
	name := kind.NameColumn[*corev1.Event]()
	name.Wide = true
	return []kind.Column[*corev1.Event]{
		{
			Name: "Last Seen", Description: "How long ago it last happened.",
			Cell: func(e *corev1.Event, now time.Time) any { return kind.Age(lastSeen(e), now) },
		},
		{Name: "Type", Description: "Normal or Warning.", Cell: func(e *corev1.Event, _ time.Time) any { return e.Type }},
		{Name: "Reason", Description: "Why, in a word.", Cell: func(e *corev1.Event, _ time.Time) any { return e.Reason }},
		{Name: "Object", Description: "What the event is about.", Cell: eventObject},
		{
			Name: "Subobject", Description: "The part of the object that it is about.", Wide: true,
			Cell: func(e *corev1.Event, _ time.Time) any { return e.InvolvedObject.FieldPath },
		},
		{Name: "Source", Description: "Who reported it, and from where.", Wide: true, Cell: eventSource},
		{
			Name: "Message", Description: "What happened.",
			Cell: func(e *corev1.Event, _ time.Time) any { return strings.TrimSpace(e.Message) },
		},
		{
			Name: "First Seen", Description: "How long ago it first happened.", Wide: true,
			Cell: func(e *corev1.Event, now time.Time) any { return kind.Age(firstSeen(e), now) },
		},
		{Name: "Count", Description: "How often it happened.", Wide: true, Cell: eventCount},
		name,
	}
}

func firstSeen(e *corev1.Event) time.Time {
	if e.FirstTimestamp.IsZero() {
		return e.EventTime.Time
	}
	return e.FirstTimestamp.Time
}

func lastSeen(e *corev1.Event) time.Time {
	switch {
	case e.Series != nil:
		return e.Series.LastObservedTime.Time
	case !e.LastTimestamp.IsZero():
		return e.LastTimestamp.Time
	}
	return firstSeen(e)
}

func eventCount(e *corev1.Event, _ time.Time) any {
	if e.Series != nil {
		return int64(e.Series.Count)
	}
	return int64(cmp.Or(e.Count, 1))
}

func eventObject(e *corev1.Event, _ time.Time) any {
	object := strings.ToLower(e.InvolvedObject.Kind)
	if e.InvolvedObject.Name != "" {
		object += "/" + e.InvolvedObject.Name
	}
	return object
}

func eventComponent(e *corev1.Event) string { return cmp.Or(e.Source.Component, e.ReportingController) }

func eventSource(e *corev1.Event, _ time.Time) any {
	if host := cmp.Or(e.Source.Host, e.ReportingInstance); host != "" {
		return eventComponent(e) + ", " + host
	}
	return eventComponent(e)
}
