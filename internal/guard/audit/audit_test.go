package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

const policyHead = "apiVersion: audit.k8s.io/v1\nkind: Policy\n"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func options(t *testing.T, policy string) Options {
	folder := t.TempDir()
	o := Options{PolicyFile: filepath.Join(folder, "policy"), Path: filepath.Join(folder, "audit.log"),
		Rotation: Rotation{MaxBytes: 1 << 20}}
	return must(o, os.WriteFile(o.PolicyFile, []byte(policy), 0o600))
}

func TestABadPolicyIsRefusedWithItsLine(t *testing.T) {
	for want, policy := range map[string]string{
		":1: apiVersion must be audit.k8s.io/v1":         strings.Replace(policyHead, "v1", "v1beta1", 1),
		":1: rules: there is no rule":                    policyHead,
		":5: rules[1].level: Unsupported value":          policyHead + "rules:\n- level: None\n- level: metadata\n",
		`:5: rules[0]: unknown field "verb"`:             policyHead + "rules:\n- level: None\n  verb: [get]\n",
		":6: rules[0].nonResourceURLs[0]: non-resource ": policyHead + "rules:\n- level: None\n  nonResourceURLs:\n  - healthz\n",
		":3: omitStages[0]: allowed stages are":          policyHead + "omitStages: [Start]\nrules:\n- level: None\n",
	} {
		if _, err := Open(options(t, policy), time.Now, nil); err == nil || !strings.Contains(err.Error(), "policy"+want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAnEventIsBoundedAndAPanicHasItsStage(t *testing.T) {
	o := options(t, policyHead+"rules: [{level: Metadata, omitStages: [RequestReceived]}]")
	log, long := must(Open(o, time.Now, nil)), strings.Repeat("x", 100_000)
	defer log.Close()
	r := httptest.NewRequest(http.MethodGet, "/"+long, nil)
	r.Header = http.Header{"User-Agent": {long}, "Audit-Id": {long}, "X-Forwarded-For": {strings.Repeat("10.0.0.1,", 10_000)}}
	log.Begin(r, ID(r), authorizer.AttributesRecord{User: &user.DefaultInfo{}, ResourceRequest: true, Name: long}, time.Now()).Panicked()
	line := must(os.ReadFile(o.Path))
	if !json.Valid(line) || len(line) > 4*maxTextBytes || !bytes.Contains(line, []byte(`"audit.k8s.io/truncated":"true"`)) ||
		!bytes.Contains(line, []byte(`"stage":"Panic"`)) {
		t.Errorf("got %d bytes: %.500s", len(line), line)
	}
}

func TestOnlyConfidentialValuesAreLeftOut(t *testing.T) {
	for _, test := range []struct {
		confidential bool
		// body has "x" for each value that must go.
		body string
	}{
		{true, `{"data":{"a":"x","b":null},"metadata":{"annotations":{"copy":"x"},"labels":{"l":"v"},"name":"n"},"strngData":{"a":"x"}}`},
		{true, `[{"op":"add","path":"/data","value":{"kind":"x"}},{"op":"test","path":"/data/a","value":"x"}]`},
		{true, `{"items":[{"data":{"type":"x"},"type":"Opaque"}],"kind":"SecretList"}`},
		{true, `{"spec":{"audiences":["a"],"token":"x"},"status":{"token":"x","user":{"username":"u"}}}`},
		{false, `{"kind":"Release","spec":{"manifests":[{"kind":"Secret","stringData":{"a":"x"}}],"size":12345678901234567890}}`},
		{false, `{"involvedObject":{"kind":"Secret","name":"n"},"kind":"Event"}`},
	} {
		want := strings.ReplaceAll(test.body, `"x"`, `"`+redacted+`"`)
		if got := redactJSON([]byte(test.body), test.confidential, false); string(got) != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
	if got := redactQuery("/p?limit=1&access_%74oken=x&a=secret"); got != "/p?limit=1&access_%74oken=REDACTED&a=secret" {
		t.Error(got)
	}
}

func FuzzNoValueOfASecretIsKept(f *testing.F) {
	f.Add("data", "kind")
	f.Add("metadata", "annotations")
	f.Fuzz(func(t *testing.T, outer, inner string) {
		const canary = "\u2603"
		if strings.Contains(outer+inner, canary) {
			return
		}
		for _, field := range []string{"data", "stringData"} {
			body := must(json.Marshal(map[string]any{outer: map[string]any{"kind": "Secret", field: map[string]string{inner: canary}}}))
			if got := redactJSON(body, false, true); !json.Valid(got) || bytes.Contains(got, []byte(canary)) {
				t.Errorf("%s became %s", body, got)
			}
		}
	})
}

func TestRotationKeepsTheNewestLinesWholeAndInOrder(t *testing.T) {
	for seed := range uint64(6) {
		random, clock := rand.New(rand.NewPCG(seed, 0)), time.Now()
		limits := Rotation{MaxBytes: 100, MaxBackups: int(seed % 3)}
		path := filepath.Join(t.TempDir(), "logs", "audit.log")
		open := func() *rotating { return must(openRotating(path, limits, func() time.Time { return clock }, nil)) }
		file, all := open(), ""
		for i := range 60 {
			line := fmt.Sprintln(i, strings.Repeat("x", random.IntN(60)))
			all += line
			must(file.Write([]byte(line)))
			// The clock stands still, or even goes back, and the server restarts now and then.
			if clock = clock.Add(time.Duration(random.IntN(3)-1) * time.Second); random.IntN(10) == 0 {
				must(0, file.Close())
				file = open()
			}
		}
		must(0, file.Close())
		files, kept := must(filepath.Glob(filepath.Join(filepath.Dir(path), "*"))), ""
		for _, name := range files {
			text := must(os.ReadFile(name))
			if kept += string(text); len(text) > 100 || !bytes.HasSuffix(text, []byte("\n")) {
				t.Errorf("%s has %q", name, text)
			}
		}
		if limits.MaxBackups == 0 && kept != all ||
			limits.MaxBackups > 0 && (len(files) != limits.MaxBackups+1 || !strings.HasSuffix(all, kept)) {
			t.Errorf("seed %d: %d files hold\n%s", seed, len(files), kept)
		}
	}
}

func TestOldBackupsGoAndOtherFilesStay(t *testing.T) {
	folder, clock := t.TempDir(), time.Date(2030, 1, 10, 0, 0, 0, 0, time.UTC)
	want := []string{"audit-2030-01-09T12-00-00.000.log", "audit-notes.log", "audit.log", "other-2030-01-01T00-00-00.000.log"}
	for _, name := range append(slices.Clone(want), "audit-2030-01-08T23-00-00.000.log") {
		must(0, os.WriteFile(filepath.Join(folder, name), []byte("torn"), 0o600))
	}
	expect := func() {
		t.Helper()
		var got []string
		for _, entry := range must(os.ReadDir(folder)) {
			got = append(got, entry.Name())
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v", got)
		}
	}
	path := filepath.Join(folder, "audit.log")
	file := must(openRotating(path, Rotation{MaxBytes: 100, MaxAge: 24 * time.Hour}, func() time.Time { return clock }, nil))
	defer file.Close()
	expect()
	clock, want = clock.Add(13*time.Hour), want[1:]
	must(file.Write([]byte("next\n")))
	expect()
	if text := string(must(os.ReadFile(path))); text != "torn\nnext\n" {
		t.Errorf("got %q", text)
	}
}

func TestALogThatCannotBeWrittenIsReportedOnceAndResumed(t *testing.T) {
	var complaints bytes.Buffer
	o := options(t, policyHead+"rules: [{level: Metadata}]")
	log := must(Open(o, time.Now, slog.New(slog.NewTextHandler(&complaints, nil))))
	defer log.Close()
	ask := func() {
		log.Begin(httptest.NewRequest(http.MethodGet, "/", nil), "id", authorizer.AttributesRecord{}, time.Now()).Completed(http.StatusOK)
	}
	must(0, log.to.(*rotating).file.Close())
	must(0, os.Remove(o.Path))
	must(0, os.Mkdir(o.Path, 0o700))
	ask()
	ask()
	must(0, os.Remove(o.Path))
	ask()
	if text := complaints.String(); strings.Count(text, "\n") != 2 || !strings.Contains(text, "lostEvents=2") ||
		!json.Valid(must(os.ReadFile(o.Path))) {
		t.Error(text)
	}
}
