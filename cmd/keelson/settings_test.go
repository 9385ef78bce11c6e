package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/keelson-io/keelson"
)

// settle returns what serve would run with, or why it would not.
func settle(t testing.TB, file string, environment []string, args ...string) string {
	path := filepath.Join(t.TempDir(), "keelson.yaml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	var got string
	command := configurable(serveCommand(func(_ context.Context, c keelson.Config, _ opener, _ io.Writer) error {
		got = fmt.Sprint(c.DataDir, " ", c.Listen, " ", c.TLSNames, " ", c.DisableAnonymous, " ", len(c.StorageFor))
		return nil
	}), append(environment, "KEELSON_CONFIG="+path))
	command.SetArgs(append([]string{}, args...))
	command.SetFlagErrorFunc(explainFlagError)
	command.SilenceErrors, command.SilenceUsage = true, true
	if err := command.Execute(); err != nil {
		return strings.Replace(err.Error(), path, "FILE", 1)
	}
	return got
}

func TestASettingComesFromTheFlagTheVariableOrTheFile(t *testing.T) {
	const usual = "keelson-data 127.0.0.1:6443 [] false 0"
	for _, c := range []struct{ file, environment, args, want string }{
		{"# All is commented out.\n---\n", "KEELSON_PORT=tcp://10.0.0.1:443;KEELSON_SERVICE_HOST=a;KEELSON_LISTEN=", "", usual},
		{"\ufeff---\r\ndata-dir: 007\r\nlisten: :1\r\ntls-san: [a, b]\r\nanonymous-auth: no\r\n", "", "", "007 :1 [a b] true 0"},
		{`{"tls-san": "a,b", "listen": null, "storage-for": ["events=memory", "leases.coordination.k8s.io=memory"]}`, "", "", "keelson-data 127.0.0.1:6443 [a b] false 2"},
		{"{data-dir: f, listen: 'f:1', tls-san: [f]}", "KEELSON_DATA_DIR=e;KEELSON_TLS_SAN=e,e2", "--data-dir a", "a f:1 [e e2] false 0"},
		{"", "KEELSON_STORAGE_FOR=events=memory leases.coordination.k8s.io=memory", "", "keelson-data 127.0.0.1:6443 [] false 2"},

		{"listen: :1\ndata-dri: a", "", "", "FILE:2: data-dri: is no setting; did you mean data-dir?"},
		{"dataDir: a", "", "", "FILE:1: dataDir: is no setting; did you mean data-dir?"},
		{"colour: a", "", "", "FILE:1: colour: is no setting; the keys are the names of the flags, without the dashes before them"},
		{"listen: [a, b]", "", "", "FILE:1: listen: takes one value, not a list"},
		{"tls-san: []", "", "", usual},
		{"controllers: []", "", "", "FILE:1: controllers: is an empty list; give a value, or leave it out for the default, [*]"},
		{"data-dir: ~/keelson", "", "", "FILE:1: data-dir: begins with ~, which only a shell expands; write the path out"},
		{"config: other.yaml", "", "", "FILE:1: config: cannot be set in the file"},
		{"\naudit-log-maxsize: big", "", "", "FILE:2: audit-log-maxsize: give a whole number from 0 to 65535"},
		{"", "KEELSON_STORGE=postgres://secret", "", "the variable KEELSON_STORGE is no setting; did you mean KEELSON_STORAGE?"},
		{"", "KEELSON_AUDIT_LOG_MAXAGE=x", "", "the variable KEELSON_AUDIT_LOG_MAXAGE: give a whole number from 0 to 65535"},
		{"", "", "--lisen :1", "unknown flag: --lisen; did you mean --listen?"},
	} {
		if got := settle(t, c.file, strings.Split(c.environment, ";"), strings.Fields(c.args)...); got != c.want {
			t.Errorf("%q, %q, %q:\n got %s\nwant %s", c.file, c.environment, c.args, got, c.want)
		}
	}
}

// A service manager goes by the exit code to tell whether a restart could help.
func TestAValueThatTheServerRefusesIsAWrongSetting(t *testing.T) {
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	busy := "--listen=" + taken.Addr().String()
	for _, flag := range []string{"--listen=6443", "--controllers=gc", "--manifests=nowhere", "--manifests=-", "--cors-origin=*", busy} {
		command := serveCommand(serve)
		command.SetArgs([]string{"--storage=memory", "--data-dir", t.TempDir(), busy, flag})
		command.SilenceErrors, command.SilenceUsage = true, true
		if err := command.ExecuteContext(t.Context()); err == nil || errors.As(err, new(failure)) != (flag == busy) {
			t.Errorf("%s: got %T: %[2]v", flag, err)
		}
	}
}

func TestEveryFlagOfServeIsInAGroupAndInTheManual(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	var manual []byte
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		manual = append(manual, text...)
	}
	configurable(serveCommand(nil), nil).Flags().VisitAll(func(flag *pflag.Flag) {
		if groupOf(flag.Name) == "" {
			t.Errorf("--%s is in no group of the help", flag.Name)
		}
		if !strings.Contains(string(manual), "--"+flag.Name) {
			t.Errorf("--%s is not in the manual", flag.Name)
		}
	})
}

func FuzzAConfigFileIsTakenOrRefusedByItsLine(f *testing.F) {
	f.Add("listen: &a [:1]\ntls-san: *a\n<<: {verbose: on}")
	f.Fuzz(func(t *testing.T, text string) {
		path := filepath.Join(t.TempDir(), "keelson.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := setFromFile(serveCommand(nil).Flags(), path); err != nil && !strings.HasPrefix(err.Error(), path) {
			t.Error(err)
		}
	})
}
