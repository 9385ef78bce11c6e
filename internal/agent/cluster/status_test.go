package cluster

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAPatchReplacesAddressesAndClearsTheTextsOfConditions(t *testing.T) {
	pod := &corev1.Pod{}
	pod.UID = `a"b`
	got, err := patchOf(pod, corev1.PodStatus{
		Phase: corev1.PodRunning, PodIPs: []corev1.PodIP{{IP: "10.0.0.2"}},
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	})
	const want = `{"metadata":{"uid":"a\"b"},"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True",` +
		`"lastTransitionTime":null,"observedGeneration":0,"reason":null,"message":null}],"podIPs":[{"ip":"10.0.0.2"},{"$patch":"replace"}]}}`
	if string(got) != want || err != nil {
		t.Errorf("got %s and %v", got, err)
	}
}

func TestOnlyTheObjectsOwnVersionIsTaken(t *testing.T) {
	var got writtenVersion
	_, err := got.ReadFrom(strings.NewReader(`{"a":{"resourceVersion":"1"},"metadata":{"labels":{"resourceVersion":"2"},"resourceVersion":"3"`))
	if got != "3" || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
	if _, err := got.ReadFrom(strings.NewReader(`{"metadata":{}}`)); err == nil {
		t.Error("an object with no version passed")
	}
}
