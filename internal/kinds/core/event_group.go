package core

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

// newEventKind shows the stored events in events.k8s.io, which renames some fields and asks more of a writer.
func newEventKind(stored *kind.Kind) *kind.Kind {
	aliases := map[string]string{"reason": "reason", "type": "type", "reportingController": "reportingComponent"}
	for name := range stored.Fields {
		if part, ok := strings.CutPrefix(name, "involvedObject."); ok {
			aliases["regarding."+part] = name
		}
	}
	var columns []kind.Column[*eventsv1.Event]
	for _, c := range stored.Columns {
		columns = append(columns, kind.Column[*eventsv1.Event]{
			Name: c.Name, Type: c.Type, Format: c.Format, Description: c.Description, Wide: c.Wide,
			Cell: func(e *eventsv1.Event, now time.Time) any { return c.Cell(toCoreEvent(e), now) },
		})
	}
	names := stored.Names
	names.GroupVersion = eventsv1.SchemeGroupVersion
	return kind.Converted(names, kind.Rules[*eventsv1.Event]{
		Validate:     check.With(checkNewEvent),
		Columns:      columns,
		FieldAliases: aliases,
		Traits:       quirk.Traits{CreateOnUpdate: true, IgnoresPropagation: true},
	}, stored, toCoreEvent, fromCoreEvent)
}

func toCoreEvent(e *eventsv1.Event) *corev1.Event {
	return &corev1.Event{
		ObjectMeta: e.ObjectMeta, EventTime: e.EventTime, Series: (*corev1.EventSeries)(e.Series),
		ReportingController: e.ReportingController, ReportingInstance: e.ReportingInstance,
		Action: e.Action, Reason: e.Reason, Type: e.Type, Related: e.Related,
		InvolvedObject: e.Regarding, Message: e.Note, Source: e.DeprecatedSource, Count: e.DeprecatedCount,
		FirstTimestamp: e.DeprecatedFirstTimestamp, LastTimestamp: e.DeprecatedLastTimestamp,
	}
}

func fromCoreEvent(e *corev1.Event) *eventsv1.Event {
	return &eventsv1.Event{
		ObjectMeta: e.ObjectMeta, EventTime: e.EventTime, Series: (*eventsv1.EventSeries)(e.Series),
		ReportingController: e.ReportingController, ReportingInstance: e.ReportingInstance,
		Action: e.Action, Reason: e.Reason, Type: e.Type, Related: e.Related,
		Regarding: e.InvolvedObject, Note: e.Message, DeprecatedSource: e.Source, DeprecatedCount: e.Count,
		DeprecatedFirstTimestamp: e.FirstTimestamp, DeprecatedLastTimestamp: e.LastTimestamp,
	}
}

// checkNewEvent names fields as the core group does, as kube-apiserver's answers do.
func checkNewEvent(at check.At, event, old *eventsv1.Event) {
	e := toCoreEvent(event)
	checkEvent(at, e, "reportingController")
	if e.Series != nil && (old == nil || !equality.Semantic.DeepEqual(event.Series, old.Series)) {
		check.AtLeast(at.Field("series", "count"), e.Series.Count, 2)
		at.Field("series", "lastObservedTime").Present(!e.Series.LastObservedTime.IsZero())
	}
	if old != nil {
		checkOnlySeriesChanged(at, e, toCoreEvent(old))
		return
	}
	at.Field("eventTime").Present(!e.EventTime.IsZero())
	if e.Type != corev1.EventTypeNormal && e.Type != corev1.EventTypeWarning {
		at.Field("type").Invalid(e.Type, "must be Normal or Warning")
	}
	unset := func(field string, value any, zero bool) {
		if !zero {
			at.Field(field).Invalid(value, "is deprecated and cannot be set in this group")
		}
	}
	unset("firstTimestamp", e.FirstTimestamp, e.FirstTimestamp.IsZero())
	unset("lastTimestamp", e.LastTimestamp, e.LastTimestamp.IsZero())
	unset("count", e.Count, e.Count == 0)
	unset("source", e.Source, e.Source == corev1.EventSource{})
}

func checkOnlySeriesChanged(at check.At, e, old *corev1.Event) {
	at.Field("involvedObject").Immutable(e.InvolvedObject, old.InvolvedObject)
	at.Field("related").Immutable(e.Related, old.Related)
	at.Field("type").Immutable(e.Type, old.Type)
	at.Field("action").Immutable(e.Action, old.Action)
	at.Field("reason").Immutable(e.Reason, old.Reason)
	at.Field("message").Immutable(e.Message, old.Message)
	at.Field("reportingController").Immutable(e.ReportingController, old.ReportingController)
	at.Field("reportingInstance").Immutable(e.ReportingInstance, old.ReportingInstance)
	at.Field("source").Immutable(e.Source, old.Source)
	at.Field("count").Immutable(e.Count, old.Count)
	at.Field("firstTimestamp").Immutable(e.FirstTimestamp, old.FirstTimestamp)
	at.Field("lastTimestamp").Immutable(e.LastTimestamp, old.LastTimestamp)
	// Protobuf can bring nanoseconds, which are not stored.
	if e.EventTime.UnixMicro() != old.EventTime.UnixMicro() {
		at.Field("eventTime").Immutable(e.EventTime, old.EventTime)
	}
}
