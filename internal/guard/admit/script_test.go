package admit_test

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
)

// The scripts in testdata hold requests, each followed by what kube-apiserver 1.34 answered and which webhooks it
// called, in lines that start with "  =". To record those anew, start a fresh one with
// --feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true
// and run: go test -run Reference -record KUBECONFIG
//
//	case NAME                        a new namespace of that name, and no webhook or policy
//	make PATH OBJECT                 create an object; a relative path is in core/v1, and "~" is the namespace
//	mutating|validating NAME FIELDS  add a webhook; see hookServer.configuration, and answer for the field "answer"
//	policy|mutation NAME SPEC        add a policy and its binding, whose spec is the field "binding"; a mutation is {apply|patch: CEL}
//	METHOD PATH [BODY] [| SHOWN...]  a request; APPLY is a PATCH too. SHOWN are paths in the answer, or with "?"
//	                                 in each review; "code" hides a message. "ann:METHOD" sends it as that user.
//	try LINE [| SHOWN...]            add a webhook or a policy, create a ConfigMap of its name, and remove it again
//
// Values are YAML, and go on in lines that are indented.
var record = flag.String("record", "", "write the answers of the server in this kubeconfig into the scripts")

const recorded = "  = "

func TestWebhooksAreAsOnTheReference(t *testing.T) { play(t, "testdata/webhooks.txt") }

func TestPoliciesAreAsOnTheReference(t *testing.T) { play(t, "testdata/policies.txt") }

func TestOtherVersionsAreAsOnTheReference(t *testing.T) { play(t, "testdata/versions.txt") }

type player struct {
	t      *testing.T
	url    string
	client *http.Client
	hooks  *hookServer

	namespace string
	// configured has the paths of the case's webhooks and policies.
	configured []string
	// unsettled is set after a change, which the reference needs time to notice.
	unsettled bool
}

func play(t *testing.T, file string) {
	p := &player{t: t, hooks: startHooks(t)}
	if *record == "" {
		t.Parallel()
		server := servertest.Start(t, keelson.Config{Controllers: []string{"none"}}).Settled()
		p.url, p.client = server.URL(), server.Client
	} else {
		config, err := clientcmd.BuildConfigFromFlags("", *record)
		if err == nil {
			p.url = config.Host
			p.client, err = rest.HTTPClientFor(config)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	script, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	var rewritten strings.Builder
	for _, entry := range regexp.MustCompile(`(?m)^.*\n(?: .*\n)*`).FindAllString(string(script), -1) {
		command, want, _ := strings.Cut(entry, "\n"+recorded)
		command = strings.TrimSuffix(command, "\n")
		got := strings.Join(p.run(strings.Join(strings.Fields(command), " ")), "\n"+recorded)
		if want = strings.TrimSuffix(want, "\n"); got != want && *record == "" {
			t.Errorf("case %s: %s\ngot\n%s%s\nwant\n%[3]s%[5]s", p.namespace, command, recorded, got, want)
		}
		if rewritten.WriteString(command + "\n"); got != "" {
			rewritten.WriteString(recorded + got + "\n")
		}
	}
	if p.unconfigure(); *record != "" {
		if err := os.WriteFile(file, []byte(rewritten.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func (p *player) run(command string) []string {
	_, port, _ := strings.Cut(strings.TrimPrefix(p.hooks.URL, "https://"), ":")
	command = strings.NewReplacer("$PORT", port, "$BUNDLE", string(toJSON(p.hooks.bundle))).Replace(command)
	words := append(strings.SplitN(command, " ", 3), "", "")
	switch verb, name, text := words[0], words[1], words[2]; verb {
	case "", "#":
	case "case":
		p.unconfigure()
		p.namespace, p.unsettled = name, len(p.namespace) > 0
		p.settle()
		p.create(namespaces, named(name, ""))
		p.create("serviceaccounts", named("default", ""))
	case "make":
		p.create(name, text)
	case "mutating", "validating":
		fields, a := fromYAML[map[string]any](p.t, text), fromYAML[struct{ Answer answer }](p.t, text).Answer
		delete(fields, "answer")
		p.configure(registration+verb+"webhookconfigurations",
			p.hooks.configuration(name, fields, func(servertest.Reply) answer { return a }))
	case "policy", "mutation":
		p.addPolicy(verb == "mutation", name, fromYAML[map[string]any](p.t, text))
	case "try":
		text, shown, _ := strings.Cut(text, " | ")
		p.run(name + " " + text)
		defer p.unconfigure()
		return p.run("POST configmaps " + named(strings.Fields(text)[0], "") + " | " + shown)
	default:
		request, shown, _ := strings.Cut(" "+text+" ", " | ")
		lines := p.observe(verb, name, request, strings.Fields(shown))
		uids := regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
		for i := range lines {
			lines[i] = strings.NewReplacer(":"+port, ":PORT", "\n", `\n`).Replace(uids.ReplaceAllString(lines[i], "UID"))
		}
		return lines
	}
	return nil
}

func (p *player) addPolicy(mutating bool, name string, spec map[string]any) {
	prefix, binding := registration+"validatingadmissionpolic", map[string]any{"policyName": name, "validationActions": []string{"Deny"}}
	if mutating {
		prefix, spec["reinvocationPolicy"] = registration+"mutatingadmissionpolic", cmp.Or[any](spec["reinvocationPolicy"], "Never")
		if delete(binding, "validationActions"); *record != "" {
			prefix = strings.Replace(prefix, "/v1/", "/v1beta1/", 1)
		}
	}
	mutations, _ := spec["mutations"].([]any)
	for i, m := range mutations {
		if short := m.(map[string]any); short["apply"] != nil {
			mutations[i] = map[string]any{
				"patchType": "ApplyConfiguration", "applyConfiguration": map[string]any{"expression": short["apply"]},
			}
		} else {
			mutations[i] = map[string]any{"patchType": "JSONPatch", "jsonPatch": map[string]any{"expression": short["patch"]}}
		}
	}
	bound, _ := spec["binding"].(map[string]any)
	constraints, _ := spec["matchConstraints"].(map[string]any)
	with(spec, map[string]any{
		"matchConstraints": with(map[string]any{"resourceRules": shortRules(spec["for"])}, constraints), "for": nil, "binding": nil,
	})
	p.configure(prefix+"ies", named(name, "spec: "+string(toJSON(spec))))
	p.configure(prefix+"ybindings", named(name+"-binding", "spec: "+string(toJSON(with(binding, bound)))))
}

func (p *player) configure(path, body string) {
	p.configured = append(p.configured, path+"/"+p.create(path, body).At("metadata.name"))
}

func (p *player) unconfigure() {
	for _, path := range p.configured {
		if reply := p.send(http.MethodDelete, path, ""); reply.Code != http.StatusOK && reply.Code != http.StatusNotFound {
			p.t.Fatalf("delete %s: %s", path, reply.Body)
		}
	}
	p.configured = nil
}

func (p *player) settle() {
	if p.unsettled && *record != "" {
		time.Sleep(1200 * time.Millisecond)
	}
	p.unsettled = false
}

func (p *player) create(path, body string) servertest.Reply {
	if strings.HasPrefix(path, "/apis/example.com") {
		p.settle()
	}
	reply := p.send(http.MethodPost, path, body)
	if p.unsettled = true; reply.Code != http.StatusCreated {
		p.t.Fatalf("case %s: create %s: %s", p.namespace, body, reply.Body)
	}
	return reply
}

func (p *player) send(method, path, body string) servertest.Reply {
	header := http.Header{"User-Agent": {"test"}, "Content-Type": {"application/json"}}
	if who, rest, named := strings.Cut(method, ":"); named {
		method, header["Impersonate-User"] = rest, []string{who}
	}
	switch method {
	case "APPLY":
		method, header["Content-Type"] = http.MethodPatch, []string{"application/apply-patch+yaml"}
	case http.MethodPatch:
		header["Content-Type"] = []string{"application/merge-patch+json"}
	}
	if !strings.HasPrefix(path, "/") {
		path = namespaces + "/NS/" + path
	}
	if strings.TrimSpace(body) != "" {
		body = string(toJSON(fromYAML[any](p.t, body)))
	}
	path = strings.Replace(strings.Replace(path, "/~/", "/namespaces/NS/", 1), "/NS/", "/"+p.namespace+"/", 1)
	request, err := http.NewRequestWithContext(p.t.Context(), method, p.url+path, strings.NewReader(strings.TrimSpace(body)))
	if err != nil {
		p.t.Fatal(err)
	}
	request.Header = header
	response, err := p.client.Do(request)
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		p.t.Fatal(err)
	}
	return servertest.Reply{Code: response.StatusCode, Header: response.Header, Body: data}
}

// observe sends a request, and returns what came of it. Webhooks whose names start with "v" may be called in any order.
func (p *player) observe(method, path, body string, shown []string) []string {
	p.settle()
	p.hooks.taken()
	reply := p.send(method, path, body)
	lines := []string{fmt.Sprint(reply.Code)}
	if reply.Code >= http.StatusBadRequest && !slices.Contains(shown, "code") {
		lines[0] += " " + cmp.Or(reply.At("reason"), "-") + " " + reply.At("message")
	}
	for _, warning := range reply.Header.Values("Warning") {
		lines = append(lines, "warning "+strings.TrimPrefix(warning, "299 - "))
	}
	for _, path := range shown {
		if path[0] != '?' && path != "code" {
			lines = append(lines, path+": "+cmp.Or(reply.At(path), "-"))
		}
	}
	calls := p.hooks.taken()
	slices.SortStableFunc(calls, func(a, b hookCall) int {
		const about = "request.oldObject.metadata.uid"
		if a.name[0] == 'v' && b.name[0] == 'v' && a.review.At(about) == b.review.At(about) {
			return strings.Compare(a.name, b.name)
		}
		return 0
	})
	for _, call := range calls {
		line := "call " + call.name
		for _, path := range shown {
			if path[0] == '?' {
				line += " " + cmp.Or(call.review.At("request."+path[1:]), "-")
			}
		}
		lines = append(lines, line)
	}
	return lines
}
