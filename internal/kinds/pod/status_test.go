package pod_test

import (
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

func TestStatusIsValidated(t *testing.T) {
	s := pods()
	s.Updates(t, "status", s.Stored(t, "", ""), []ruletest.Case{
		{Change: "status: {podIPs: [{ip: 192.0.2.1}, {ip: '2001:db8::1'}], conditions: [{type: a.example/b}]}"},
		{Change: "status: {podIP: nowhere}", Causes: "Invalid status.podIPs[0]"},
		{Change: "status: {podIPs: [{ip: 192.0.2.1}, {ip: 192.0.2.2}]}", Causes: "Invalid status.podIPs"},
		{Change: "status: {hostIPs: [{ip: 192.0.2.1}]}", Causes: "Invalid status.hostIPs[0].ip"},
		{Change: "status: {qosClass: Guaranteed}", Causes: "Invalid status.qosClass"},
		{Change: "status: {conditions: [{type: 'a b'}]}", Causes: "Invalid status.conditions[0].Type"},
		{Change: "status: {resourceClaimStatuses: [{name: gpu}]}", Causes: "Invalid status.resourceClaimStatuses[0].name"},
		{
			Change: "status: {containerStatuses: [{user: {linux: {uid: -1}}}]}",
			Causes: "Invalid status.containerStatuses[0].user.linux.uid",
		},
	})
}

func TestStatusKeepsWhatAnOlderClientLeavesOut(t *testing.T) {
	s := pods()
	old := s.Stored(t, "", "{observedGeneration: 1, conditions: [{type: Ready, observedGeneration: 1}], podIP: 192.0.2.1}")
	got := s.Update(t, "status", old,
		"status: {observedGeneration: null, qosClass: null, conditions: [{type: Ready}], podIP: 192.0.2.2}")
	s.Has(t, got.Object,
		"status: {observedGeneration: 1, qosClass: BestEffort, conditions: [{type: Ready, observedGeneration: 1}], "+
			"podIPs: [{ip: 192.0.2.2}]}")
}

func TestOnlyAContainerThatRestartsMayRunAgain(t *testing.T) {
	const rule = "restartPolicy: Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [7]}}]"
	s := pods()
	for _, c := range []struct {
		change, exitCode string
		restarts         bool
	}{
		{"", "0", true},
		{"spec: {restartPolicy: Never}", "1", false},
		{"spec: {restartPolicy: OnFailure}", "1", true},
		{"spec: {restartPolicy: OnFailure}", "0", false},
		{container(rule), "7", true},
		{container(rule), "8", false},
	} {
		old := s.Stored(t, c.change, "{containerStatuses: [{name: c, state: {terminated: {exitCode: "+c.exitCode+"}}}]}")
		got := s.Update(t, "status", old, "status: {containerStatuses: [{name: c, state: {running: {}}}]}")
		if (len(got.Errors) == 0) != c.restarts {
			t.Errorf("%s, after exit code %s: %v", c.change, c.exitCode, got.Errors)
		}
	}
}

func TestRowSaysWhatHoldsAPodUp(t *testing.T) {
	const (
		up   = "ready: true, started: true, state: {running: {}}"
		done = "state: {terminated: {reason: Completed}}"
	)
	s := pods()
	base := s.Stored(t, "spec: {initContainers: [{name: side, image: i, restartPolicy: Always}, {name: init, image: i}]}", "")
	for change, want := range map[string]string{
		"status: {}":                `"0/2","Pending","0"`,
		"status: {reason: Evicted}": `"0/2","Evicted","0"`,
		"metadata: {deletionTimestamp: '2030-01-01T00:00:00Z'}": `"0/2","Terminating","0"`,

		"status: {conditions: [{type: PodScheduled, reason: SchedulingGated}]}": `"0/2","SchedulingGated","0"`,

		"status: {initContainerStatuses: [{name: side, " + up + "}, {name: init}]}":                `"1/2","Init:1/2","0"`,
		"status: {initContainerStatuses: [{restartCount: 2, state: {terminated: {exitCode: 3}}}]}": `"0/2","Init:ExitCode:3","2"`,
		"status: {containerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]}":                `"0/2","ErrImagePull","0"`,
		"status: {containerStatuses: [{" + done + "}, {" + up + "}]}":                              `"1/2","NotReady","0"`,

		"status: {containerStatuses: [{" + done + "}, {state: {terminated: {exitCode: 1, signal: 9}}}]}": `"0/2","Signal:9","0"`,

		"status: {phase: Running, initContainerStatuses: [{name: side, restartCount: 1, " + up + "}, " +
			"{restartCount: 5, " + done + "}], containerStatuses: [{restartCount: 2, " +
			"lastState: {terminated: {finishedAt: '2030-01-01T11:55:00Z'}}, " + up + "}]}": `"2/2","Running","3 (5m ago)"`,
	} {
		if got := s.Row(t, s.Build(t, base, change)); !strings.HasPrefix(got, `["x",`+want) {
			t.Errorf("%s\n got %s\nwant %s", change, got, want)
		}
	}
}
