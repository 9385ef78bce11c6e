package differential

import (
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// mostDetails bounds how much of one disagreement is spelled out.
const mostDetails = 3

// disagreement says how Keelson's answer differs from the reference's. It is empty if they agree.
func disagreement(reference, keelson answer, s *schema, given []byte) string {
	switch {
	case keelson.Unstored:
		return "Keelson did not store the seed: " + verdict(keelson) + " " + brief(causes(keelson))
	case reference.Code == http.StatusInternalServerError && keelson.Code/100 == 4:
		return ""
	case keelson.Code >= http.StatusInternalServerError:
		return fmt.Sprintf("reference %s, Keelson %s, which no input may cause", verdict(reference), verdict(keelson))
	case reference.accepted() && keelson.Code == reference.Code:
		return brief(differences("", normalise(reference, s, given), normalise(keelson, s, given)))
	}
	want, got := sets.New(causes(reference)...), sets.New(causes(keelson)...)
	if verdict(reference) == verdict(keelson) && want.Equal(got) {
		return ""
	}
	return fmt.Sprintf("reference %s [%s], Keelson %s [%s]",
		verdict(reference), brief(sets.List(want.Difference(got))), verdict(keelson), brief(sets.List(got.Difference(want))))
}

func verdict(a answer) string {
	if a.accepted() {
		return "accepts (" + fmt.Sprint(a.Code) + ")"
	}
	return fmt.Sprint(a.Code, " ", a.decoded()["reason"])
}

// causes lists the type and field of each cause of a refusal.
func causes(a answer) []string {
	list, _ := valueAt(a.decoded(), place{"details", "causes"}).([]any)
	var all []string
	for _, cause := range list {
		reason, _ := valueAt(cause, place{"reason"}).(string)
		all = append(all, fmt.Sprint(strings.TrimPrefix(reason, "FieldValue"), " ", valueAt(cause, place{"field"})))
	}
	return all
}

// differences lists the places at which two values differ.
func differences(path string, reference, keelson any) []string {
	if reflect.DeepEqual(reference, keelson) {
		return nil
	}
	var all []string
	switch want := reference.(type) {
	case object:
		if got, ok := keelson.(object); ok {
			for _, key := range sets.List(sets.KeySet(want).Insert(slices.Collect(maps.Keys(got))...)) {
				all = append(all, differences(strings.TrimPrefix(path+"."+key, "."), entry(want, key), entry(got, key))...)
			}
			return all
		}
	case []any:
		if got, ok := keelson.([]any); ok && len(got) == len(want) {
			for i := range want {
				all = append(all, differences(fmt.Sprintf("%s[%d]", path, i), want[i], got[i])...)
			}
			return all
		}
	}
	want, got := clip(string(encode(reference)), 120), clip(string(encode(keelson)), 120)
	return []string{fmt.Sprintf("%s: reference %s, Keelson %s", path, want, got)}
}

// entry tells a missing key from a null.
func entry(o object, key string) any {
	if value, present := o[key]; present {
		return value
	}
	return "(absent)"
}

func brief(details []string) string {
	var shown []string
	for _, detail := range details[:min(len(details), mostDetails)] {
		shown = append(shown, clip(detail, 400))
	}
	if len(details) > mostDetails {
		shown = append(shown, "and more")
	}
	return strings.Join(shown, "; ")
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return text[:limit*2/3] + "..." + text[len(text)-limit/3:]
}
