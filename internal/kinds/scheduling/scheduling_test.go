package scheduling

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
	"github.com/keelson-io/keelson/kind"
)

func TestPriorityClass(t *testing.T) {
	ruletest.Play(t, Kinds()[0], "value: 5", []ruletest.Scenario{
		{Name: "preempts by default", Row: `["x",5,false,"<unknown>","PreemptLowerPriority"]`},
		{Name: "may reach a billion", New: "value: 1000000000"},
		{Name: "stays below the system's", New: "value: 1000000001", Refused: "Forbidden value"},
		{Name: "cannot take the system's prefix", New: "metadata: {name: system-mine}", Refused: "Forbidden metadata.name"},
		{
			Name: "cannot redefine a system class", New: "metadata: {name: system-node-critical}",
			Refused: "Forbidden metadata.name",
		},
		{Name: "has a known policy", New: "preemptionPolicy: Always", Refused: "NotSupported preemptionPolicy"},
		{Name: "may become the default", Old: "value: 5", New: "globalDefault: true"},
		{
			Name: "keeps its value and policy", Old: "value: 5", New: "value: 6, preemptionPolicy: Never",
			Refused: "Forbidden value, Invalid preemptionPolicy",
		},
	})
}

func TestSystemClassesCanBeCreatedButNotDeleted(t *testing.T) {
	classes := ruletest.Of(Kinds(), "priorityclasses", "")
	call := &kind.Call{Kind: classes.Kind}
	if err := classes.Commit(call, nil, classes.Stored(t, "", "")); err != nil {
		t.Errorf("delete an ordinary class: %v", err)
	}
	for _, class := range Initial() {
		classes.Default(class)
		if errs := classes.Validate(class, nil); len(errs) > 0 {
			t.Errorf("create %s: %v", class.GetName(), errs)
		}
		if err := classes.Commit(call, nil, class); !apierrors.IsForbidden(err) {
			t.Errorf("delete %s: got %v, want Forbidden", class.GetName(), err)
		}
	}
}
