package core_test

import (
	"net/http"
	"testing"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
)

func start(t *testing.T) *servertest.Server {
	return servertest.Start(t, keelson.Config{Controllers: []string{"none"}})
}

func TestADeletedNamespaceStaysUntilItIsFinalized(t *testing.T) {
	const namespaces = "/api/v1/namespaces"
	s := start(t)
	created := s.Must(http.StatusCreated, "POST", namespaces, `{"metadata":{"generateName":"a-"}}`)
	name := created.At("metadata.name")
	if labels := created.At("metadata.labels"); labels != `{"kubernetes.io/metadata.name":"`+name+`"}` {
		t.Errorf("the labels of %s are %s", name, labels)
	}
	deleted := s.Must(http.StatusOK, "DELETE", namespaces+"/"+name, "")
	if grace := deleted.At("metadata.deletionGracePeriodSeconds"); grace != "" {
		t.Errorf("it has a grace period of %s", grace)
	}
	terminating := s.Must(http.StatusOK, "GET", namespaces+"?fieldSelector=status.phase%3DTerminating", "")
	if terminating.At("items.0.metadata.name") != name || terminating.At("items.1") != "" {
		t.Errorf("terminating are %s", terminating.Body)
	}
	s.Must(http.StatusOK, "PUT", namespaces+"/"+name+"/finalize", `{"metadata":`+terminating.At("items.0.metadata")+`}`)
	s.Must(http.StatusNotFound, "GET", namespaces+"/"+name, "")
}

func TestEachGroupSelectsEventsByItsOwnFieldNames(t *testing.T) {
	const older, newer = "/api/v1/namespaces/default/events", "/apis/events.k8s.io/v1/namespaces/default/events"
	s := start(t)
	s.Must(http.StatusCreated, "POST", older,
		`{"metadata":{"name":"a:1"},"involvedObject":{"name":"p"},"source":{"component":"c"}}`)
	s.Must(http.StatusCreated, "POST", newer, `{"metadata":{"name":"b"},"regarding":{"name":"q"},"type":"Warning","action":"a",
		"reason":"r","reportingController":"d","reportingInstance":"i","eventTime":"2020-01-02T03:04:05.000006Z"}`)
	for query, want := range map[string]string{
		older + "?fieldSelector=involvedObject.name%3Dq": "b",
		older + "?fieldSelector=source%3Dc":              "a:1",
		older + "?fieldSelector=source%3Dd":              "b",
		newer + "?fieldSelector=regarding.name%3Dp":      "a:1",
		newer + "?fieldSelector=reportingController%3Dd": "b",
		newer + "?fieldSelector=type%3DWarning":          "b",
	} {
		list := s.Must(http.StatusOK, "GET", query, "")
		if list.At("items.0.metadata.name") != want || list.At("items.1") != "" {
			t.Errorf("%s gave %s, want only %s", query, list.Body, want)
		}
	}
	s.Must(http.StatusBadRequest, "GET", newer+"?fieldSelector=involvedObject.name%3Dq", "")
}

func TestALimitRangeWithoutANameIsGivenOne(t *testing.T) {
	const ranges = "/api/v1/namespaces/default/limitranges"
	s := start(t)
	name := s.Must(http.StatusCreated, "POST", ranges, `{}`).At("metadata.name")
	if got := s.Must(http.StatusOK, "GET", ranges+"/"+name, "").At("metadata.name"); got != name || name == "" {
		t.Errorf("it was created as %q and read as %q", name, got)
	}
}
