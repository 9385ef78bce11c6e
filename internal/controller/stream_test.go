package controller

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/skim"
)

func line(what EventType, version, more string) string {
	return fmt.Sprintf(`{"type":%q,"object":{"metadata":{"resourceVersion":%q%s}}}`+"\n", what, version, more)
}

func TestAStreamGoesOnWhereItWasOrStartsOver(t *testing.T) {
	end := `,"annotations":{"k8s.io/initial-events-end":"true"}`
	answers := []string{
		line(Added, "5", ""),
		line(Added, "5", "") + line(bookmark, "6", "") + line(Added, "3", "") + line(bookmark, "7", end) +
			line(Modified, "8", "") + `{"ty`,
		line(Deleted, "9", "") + line(bookmark, "12", ""),
		`{"type":"ERROR","object":{"kind":"Status","metadata":{},"code":410}}` + "\n",
		line(bookmark, "20", end),
	}
	var got []string
	s := &stream{path: "/x", observe: func(e *Event) { got = append(got, string(e.Type)+e.ResourceVersion) }}
	for _, answer := range answers {
		err := s.watch(t.Context(), &Client{server: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			got = append(got, "from:"+r.URL.Query().Get("resourceVersion"))
			for piece := range slices.Chunk([]byte(answer), 7) {
				_, _ = w.Write(piece)
			}
		})})
		if err != nil {
			got = append(got, "failed")
		}
	}
	want := "RESET from: EXISTING5 RESET from: EXISTING5 EXISTING3 SYNCED MODIFIED8 " +
		"from:8 DELETED9 from:12 failed RESET from: SYNCED"
	if got := strings.Join(got, " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// FuzzSkippingManagedFieldsLosesNothing compares the shortcut with a whole decoding, in both orders of fields.
func FuzzSkippingManagedFieldsLosesNothing(f *testing.F) {
	f.Add("plain", "uid")
	f.Add(`","managedFields":[`, "")
	f.Add(`\`, `"}}}`)
	f.Add("é\n", "<")
	f.Fuzz(func(t *testing.T, text, uid string) {
		var value any = metav1.ObjectMeta{
			Namespace: "n", ResourceVersion: "7", CreationTimestamp: metav1.NewTime(time.Unix(2, 0)), Generation: 3,
			Name: text, UID: types.UID(uid), Annotations: map[string]string{text: text}, Finalizers: []string{text},
			DeletionTimestamp: new(metav1.NewTime(time.Unix(1, 0))), OwnerReferences: []metav1.OwnerReference{{Name: text, UID: "owner"}},
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: text}},
		}
		for range 2 {
			metadata, err := json.Marshal(value)
			if err != nil {
				t.Fatal(err)
			}
			event := fmt.Appendf(nil, `{"type":"ADDED","workspace":"w","resource":"r","version":"v","kind":"K","namespaced":true,`+
				`"fields":{"a":"b"},"object":{"kind":"other","metadata":%s}}`, metadata)
			var d eventDecoder
			var whole wireEvent
			if d.read(event) != nil || decode(event, &whole) != nil ||
				!reflect.DeepEqual(d.wireEvent, whole) || len(whole.Object.Owners) != 1 {
				t.Fatalf("%s\nreads as %+v\nwant %+v", event, d.wireEvent, whole)
			}
			if !skim.Members(event, new(wireEvent).take) {
				t.Fatalf("the shortcut declines %s", event)
			}
			for _, filled := range []reflect.Value{reflect.ValueOf(whole), reflect.ValueOf(whole.Object.Meta)} {
				for field, v := range filled.Fields() {
					if v.IsZero() && text != "" && uid != "" {
						t.Fatalf("the test leaves %s empty", field.Name)
					}
				}
			}
			if value = nil; json.Unmarshal(metadata, &value) != nil {
				t.Fatalf("%s is no JSON", metadata)
			}
		}
	})
}
