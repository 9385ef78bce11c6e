package main

import (
	"slices"
	"strings"
	"testing"
)

func translated(t testing.TB, args []string, controllers string) (*apiserver, error) {
	t.Helper()
	settings, err := parseSettings(args)
	if err != nil {
		return nil, err
	}
	flags := serveCommand(serve).Flags()
	return translate(settings, controllers, func(name string) bool { return flags.Lookup(name) != nil })
}

func TestEachFlagOfKubeAPIServerIsHonouredOrNamed(t *testing.T) {
	for line, c := range map[string]struct{ passed, named string }{
		"--bind-address ::1 --secure-port=7":               {passed: "--listen=[::1]:7"},
		"--service_node_port_range 1-9":                    {passed: "--service-node-port-range=1-9"},
		"--authorization-mode=AlwaysAllow":                 {"--authorization-mode=AlwaysAllow", "--authorization-mode=AlwaysAllow"},
		"--anonymous-auth --authorization-mode=Node,RBAC":  {passed: "--authorization-mode=Node,RBAC"},
		"--storage=memory --audit-log-format=json":         {named: "--storage"},
		"--v=4 --profiling=false --insecure-port=0":        {passed: "--verbose=true"},
		"--allow-privileged --v=0":                         {passed: "--controllers=none"},
		"--allow-privileged=false":                         {named: "--allow-privileged=false"},
		"--colour --shade=secret --shade=secret":           {named: "--colour --shade"},
		"--disable-admission-plugins=AlwaysDeny,Priority":  {passed: "--disable-admission-plugins=Priority"},
		"--enable-admission-plugins=AlwaysDeny,Priority":   {named: "--enable-admission-plugins=AlwaysDeny"},
		"--disable-admission-plugins=":                     {passed: "--disable-admission-plugins=NodeRestriction"},
		"--feature-gates=WatchList=true,A=true,EnvFiles=0": {named: "--feature-gates=A=true --feature-gates=EnvFiles=0"},

		"--runtime-config=api/v1=true,apps/v1,batch/v1beta1=false,api/alpha=false": {},
		"--runtime-config=api/all=true,apps/v1/deployments=false,batch/v1beta1": {
			named: "--runtime-config=api/all=true --runtime-config=apps/v1/deployments=false --runtime-config=batch/v1beta1",
		},
		"--service-account-key-file=/d/sa-signer.crt --service-account-signing-key-file=/d/own.key --cert-dir=/d/": {
			named: "--service-account-signing-key-file",
		},
	} {
		a, err := translated(t, append(strings.Fields(line), ""), "")
		if err != nil {
			t.Errorf("%s: %v", line, err)
			continue
		}
		var named []string
		for _, notice := range a.notices {
			what, _, _ := strings.Cut(notice, " is ")
			named = append(named, what)
		}
		if c.passed != "" && !slices.Contains(a.args, c.passed) || strings.Join(named, " ") != c.named {
			t.Errorf("%s: passed on %q and said %q, want %+v", line, a.args, a.notices, c)
		}
		if strings.Contains(strings.Join(a.notices, ""), "secret") {
			t.Errorf("%s: a value is repeated in %q", line, a.notices)
		}
	}
}

func TestNodeRestrictionIsOnOnlyIfAskedFor(t *testing.T) {
	a, err := translated(t, []string{"--enable-admission-plugins=NodeRestriction"}, "*")
	if want := []string{"--listen=127.0.0.1:6443", "--controllers=*"}; err != nil || !slices.Equal(a.args, want) {
		t.Errorf("got %+v, %v", a, err)
	}
}

func FuzzACommandLineBecomesFlagsOfServeOrAnError(f *testing.F) {
	f.Add("--cert-dir /d --v  --runtime-config==,a=b --feature-gates=, -=")
	f.Add("stray --insecure-port=1")
	f.Fuzz(func(t *testing.T, line string) {
		a, err := translated(t, strings.Split(line, " "), "")
		if err != nil {
			return
		}
		flags := serveCommand(serve).Flags()
		for _, arg := range a.args {
			if name, _, _ := strings.Cut(arg[len("--"):], "="); flags.Lookup(name) == nil {
				t.Errorf("%q is no flag of serve", arg)
			}
		}
	})
}
