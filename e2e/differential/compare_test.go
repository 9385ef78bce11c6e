package differential

import (
	"strings"
	"testing"
)

func TestAnswersAgreeOnlyWhereBothServersMayChooseFreely(t *testing.T) {
	refusal := func(code int, causes string) answer {
		return answer{Code: code, Body: []byte(`{"reason":"Invalid","message":"any","details":{"causes":[` + causes + `]}}`)}
	}
	created := func(body string) answer { return answer{Code: 201, Body: []byte(body)} }
	spec := func(key, value string) answer { return created(`{"spec":{"` + key + `":"` + value + `"}}`) }
	withUID := func(uid string) answer {
		return created(`{"metadata":{"uid":"` + uid + `"},"spec":{"at":"` + uid + `"}}`)
	}
	managers := func(entries string) answer { return created(`{"metadata":{"managedFields":[` + entries + `]}}`) }
	owning := func(fields string) answer { return managers(`{"fieldsV1":{"f:spec":{` + fields + `}}}`) }
	const (
		required = `{"reason":"FieldValueRequired","field":"spec.size"}`
		invalid  = `{"reason":"FieldValueInvalid","field":"spec.size"}`
		given    = `{"clusterIP":"10.96.0.20"}`
	)
	for _, c := range []struct {
		name               string
		reference, keelson answer
		want               string
	}{
		{"causes in another order", refusal(422, required+","+invalid), refusal(422, invalid+","+required), ""},
		{"another type of cause", refusal(422, required), refusal(422, invalid), "Required spec.size"},
		{"a cause more", refusal(422, required), refusal(422, required+","+invalid), "Invalid spec.size"},
		{"another code", refusal(422, ""), refusal(400, ""), "Keelson 400"},
		{"a refusal where the reference fails", refusal(500, ""), refusal(400, ""), ""},
		{"acceptance where the reference fails", refusal(500, ""), created(`{}`), "Keelson accepts"},
		{"failure on both sides", refusal(500, ""), refusal(500, ""), "no input may cause"},
		{"a seed that is not stored", refusal(422, ""), answer{Code: 422, Unstored: true}, "did not store"},
		{"a missing default", created(`{"spec":{"size":1}}`), created(`{"spec":{}}`), "spec.size"},
		{"null for absent", created(`{"spec":{}}`), created(`{"spec":{"size":null}}`), "spec.size"},
		{"a newer field", created(`{"spec":{}}`), created(`{"spec":{"newer":1}}`), ""},
		{"ownership of a newer field", owning(``), owning(`"f:newer":{}`), ""},
		{"ownership of a known field", owning(``), owning(`"f:size":{}`), "f:size"},
		{"allocated addresses", spec("clusterIP", "10.96.0.1"), spec("clusterIP", "10.96.0.2"), ""},
		{"an address that was asked for", spec("clusterIP", "10.96.0.20"), spec("clusterIP", "10.96.0.2"), "clusterIP"},
		{"clocks", spec("at", "2026-01-01T00:00:00Z"), spec("at", "2027-01-01T00:00:00Z"), ""},
		{"a seed's time", spec("at", "2010-01-01T00:00:00Z"), spec("at", "2027-01-01T00:00:00Z"), "spec.at"},
		{"uids", withUID("u1"), withUID("u2"), ""},
		{"managers reordered", managers(`{"manager":"a"},{"manager":"b"}`), managers(`{"manager":"b"},{"manager":"a"}`), ""},
		{"a manager twice", managers(`{"manager":"a"}`), managers(`{"manager":"a"},{"manager":"a"}`), "managedFields"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := disagreement(c.reference, c.keelson, widgetRoot(t).schema, []byte(given))
			if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
