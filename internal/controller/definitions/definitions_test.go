package definitions_test

import (
	"net/http"
	"testing"

	"github.com/keelson-io/keelson/internal/controller/controllertest"
)

const (
	notes       = "/apis/example.com/v1/namespaces/default/notes"
	accepted    = "status.conditions.0."
	established = "status.conditions.1.status"
)

func start(t *testing.T) *controllertest.Cluster {
	t.Parallel()
	return controllertest.Start(t, "none")
}

func note(metadata string) string {
	return "{apiVersion: example.com/v1, kind: Note, metadata: {" + metadata + "}}"
}

func TestANameGoesToTheFirstClaimAndThenToTheNext(t *testing.T) {
	c := start(t)
	first, second, third := c.Define("notes", "Note"), c.Define("memos", "Note"), c.Define("jots", "Note")
	c.Await(first, established, "True")
	c.Await(second, accepted+"reason", "ListKindConflict")
	c.Await(third, accepted+"reason", "ListKindConflict")

	c.Delete(third) // It was never served.
	c.Delete(first)
	c.AwaitGone(third, first)
	c.Await(second, established, "True")
	c.Get("/apis/example.com/v1/memos")
}

func TestAcceptedNamesFollowTheSpec(t *testing.T) {
	c := start(t)
	definition := c.Define("notes", "Note")
	for patch, want := range map[string]string{`["nt"]`: `["nt"]`, "null": ""} {
		c.Patch(definition, `{"spec":{"names":{"shortNames":["other"]}}}`)
		c.Await(definition, "status.acceptedNames.shortNames", `["other"]`)
		c.Patch(definition, `{"spec":{"names":{"shortNames":`+patch+`}}}`)
		c.Await(definition, "status.acceptedNames.shortNames", want)
	}
}

func TestADefinitionGoesOnlyAfterItsObjects(t *testing.T) {
	c := start(t)
	definition := c.Define("notes", "Note")
	c.Create(notes, note("name: plain"))
	c.Create(notes, note("name: held, finalizers: [example.com/hold]"))
	c.Delete(definition)
	c.AwaitGone(notes + "/plain")
	c.Await(notes+"/held", "metadata.deletionGracePeriodSeconds", "0")
	c.Get(definition)

	c.Patch(notes+"/held", `{"metadata":{"finalizers":null}}`)
	c.AwaitGone(definition)
	c.Must(http.StatusNotFound, http.MethodGet, notes, "")
	c.Define("notes", "Note")
	if left := c.Get(notes).At("items"); left != "[]" {
		t.Errorf("objects outlived their definition: %s", left)
	}
}

func TestObjectsThatNoVersionServesAreDeletedToo(t *testing.T) {
	c := start(t)
	definition := c.Define("notes", "Note")
	c.Create(notes, note("name: hidden"))
	c.Must(http.StatusOK, http.MethodPatch, definition, `[{"op":"replace","path":"/spec/versions/0/served","value":false}]`,
		"Content-Type: application/json-patch+json")
	c.Delete(definition)
	c.AwaitGone(definition)
	c.Define("notes", "Note")
	c.Must(http.StatusNotFound, http.MethodGet, notes+"/hidden", "")
}
