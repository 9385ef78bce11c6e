package scheduling

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/kinds/kindtest"
	"github.com/keelson-io/keelson/kind"
)

func TestPriorityClass(t *testing.T) {
	class := kindtest.Create(t, Kinds(), "PriorityClass", "value: 5")
	class.Shows("5|false|PreemptLowerPriority")
	class.Creates([]kindtest.Case{
		{"may reach a billion", "value: 1000000000", ""},
		{"stays below the system's", "value: 1000000001", "Forbidden value"},
		{"cannot take the system's prefix", "metadata.name: system-mine", "Forbidden metadata.name"},
		{"cannot redefine a system class", "metadata.name: system-node-critical", "Forbidden metadata.name"},
		{"has a known policy", "preemptionPolicy: Always", "NotSupported preemptionPolicy"},
	})
	class.Updates("", []kindtest.Case{
		{"may become the default", "globalDefault: true", ""},
		{"keeps its value and policy", "value: 6, preemptionPolicy: Never", "Forbidden value, Invalid preemptionPolicy"},
	})
}

func TestOnlySystemClassesCannotBeDeleted(t *testing.T) {
	class := kindtest.Create(t, Kinds(), "PriorityClass", "")
	call := &kind.Call{Kind: class.Kind}
	if err := class.Kind.Commit(call, nil, class.Object); err != nil {
		t.Errorf("delete an ordinary class: %v", err)
	}
	for _, initial := range Initial() {
		system := class.With(fmt.Sprintf("metadata.name: %s, value: %d", initial.GetName(), initial.(*v1.PriorityClass).Value))
		if err := class.Kind.Commit(call, nil, system.Object); !apierrors.IsForbidden(err) {
			t.Errorf("delete %s: got %v, want Forbidden", initial.GetName(), err)
		}
	}
}

func TestRulesSurviveAnything(t *testing.T) {
	kindtest.SurviveAnything(t, Kinds(), "system-node-critical")
}
