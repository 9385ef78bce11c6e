package admit_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/controller/controllertest"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/storage/memory"
)

// These tests are about what goes on while a webhook is being waited for. A deadlock shows as a webhook's time-out.

const (
	configMaps = core + "configmaps"
	services   = core + "services"
)

// hook adds a "mutating" or a "validating" webhook.
func (c cluster) hook(hooks *hookServer, sort, name, fields string, answerTo func(review servertest.Reply) answer) {
	c.t.Helper()
	c.create(registration+sort+"webhookconfigurations", hooks.configuration(name, fromYAML[map[string]any](c.t, fields), answerTo)).passes()
}

// limit adds a quota that is in force.
func (c cluster) limit(hard string) {
	c.create(quotas, named("q", "spec: {hard: "+hard+"}")).passes()
	c.patch(quotas+"/q/status", "{status: {hard: "+hard+"}}").passes()
}

// touchQuota makes the attempts that are under way lose on the quota.
func (c cluster) touchQuota(review servertest.Reply) {
	c.patch(quotas+"/q", "{metadata: {annotations: {touched: "+review.At("request.uid")+"}}}")
}

func wantCalls(t *testing.T, hooks *hookServer, want int) []hookCall {
	t.Helper()
	calls := hooks.taken()
	if len(calls) != want {
		t.Fatalf("webhooks were called %d times, want %d", len(calls), want)
	}
	return calls
}

func TestACreateThatLosesOnAQuotaCallsNoWebhookAgainAndStoresWhatWasJudged(t *testing.T) {
	for _, sorts := range [][]string{{"mutating", "validating"}, {"validating"}} {
		t.Run(fmt.Sprint(sorts), func(t *testing.T) {
			c, hooks := start(t), startHooks(t)
			c.limit("{pods: 9, services: 9}")
			for _, sort := range sorts {
				c.hook(hooks, sort, sort, "for: CREATE pods,services", func(review servertest.Reply) answer {
					c.touchQuota(review)
					return answer{Response: map[string]any{"warnings": []string{sort}}}
				})
			}
			for path, spec := range map[string]string{pods: oneContainer, services: "type: NodePort, ports: [{port: 80}]"} {
				created := c.create(path, "{metadata: {generateName: made-}, spec: {"+spec+"}}").passes()
				created.warns(sorts...)
				judged := wantCalls(t, hooks, len(sorts))[len(sorts)-1].review
				for _, field := range []string{"metadata.name", "metadata.uid", "metadata.creationTimestamp", "spec", "status"} {
					created.passes(field, judged.At("request.object."+field))
				}
			}
			c.get(quotas+"/q").passes("status.used", `{"pods":"1","services":"2"}`) // One is the server's own.
		})
	}
}

func TestAWebhookIsCalledAgainOnlyIfTheDefinitionsSpecHasChanged(t *testing.T) {
	const definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	for change, calls := range map[string]int{"metadata: {labels: {a: b}}": 1, "spec: {names: {shortNames: [w]}}": 2} {
		t.Run(change, func(t *testing.T) {
			c, hooks := start(t), startHooks(t)
			c.create(definitions, named("widgets.example.com", `spec: {group: example.com, scope: Cluster, names: {plural: widgets, kind: Widget},
			versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}`)).passes()
			c.hook(hooks, "mutating", "m", "for: CREATE widgets example.com", func(servertest.Reply) answer {
				c.patch(definitions+"/widgets.example.com", change)
				return answer{}
			})
			c.create("/apis/example.com/v1/widgets", "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}").passes()
			wantCalls(t, hooks, calls)
		})
	}
}

func TestAServiceWhoseAddressIsTakenMeanwhileIsJudgedAgainButNotMutatedAgain(t *testing.T) {
	c, hooks := start(t), startHooks(t)
	const selector = "{for: CREATE services, objectSelector: {matchLabels: {hooked: 'yes'}}}"
	c.hook(hooks, "mutating", "m", selector, func(servertest.Reply) answer { return answer{} })
	c.hook(hooks, "validating", "v", selector, func(review servertest.Reply) answer {
		c.create(services, named("rival", "spec: {ports: [{port: 80}], clusterIP: "+review.At("request.object.spec.clusterIP")+"}"))
		return answer{}
	})
	created := c.create(services, "{metadata: {name: s, labels: {hooked: 'yes'}}, spec: {ports: [{port: 80}]}}")
	calls := wantCalls(t, hooks, 3)
	created.passes("spec.clusterIP", calls[2].review.At("request.object.spec.clusterIP"))
	c.get(services+"/rival").passes("spec.clusterIP", calls[1].review.At("request.object.spec.clusterIP"))
}

func TestAWebhookMayWriteTheKeysOfTheRequestThatWaitsForIt(t *testing.T) {
	for _, sort := range []string{"mutating", "validating"} {
		t.Run(sort, func(t *testing.T) {
			c, hooks := start(t), startHooks(t)
			c.create(configMaps, named("a", "")).passes()
			var rounds atomic.Int32
			// From the second attempt on, the request would have the object's lock.
			const selector = "{for: UPDATE configmaps, objectSelector: {matchLabels: {outer: 'yes'}}}"
			c.hook(hooks, sort, "h", selector, func(servertest.Reply) answer {
				if round := rounds.Add(1); round <= 3 {
					c.patch(configMaps+"/a", fmt.Sprintf("{data: {k%d: v}}", round))
				}
				return answer{}
			})
			c.patch(configMaps+"/a", "{metadata: {labels: {outer: 'yes'}}}").passes("data", `{"k1":"v","k2":"v","k3":"v"}`)
			last := wantCalls(t, hooks, 4)[3].review
			outcome{last, t}.hasAt("request.oldObject.data", `{"k1":"v","k2":"v","k3":"v"}`)
		})
	}
}

func (o outcome) hasAt(path, want string) {
	o.t.Helper()
	if got := o.At(path); got != want {
		o.t.Errorf("%s is %q, want %q", path, got, want)
	}
}

func TestASlowWebhookHoldsUpNoOtherWriterOfItsQuota(t *testing.T) {
	c, hooks := start(t), startHooks(t)
	c.limit("{services: 9}")
	var calls atomic.Int32
	waiting, released := make(chan struct{}), make(chan struct{})
	const selector = "{for: CREATE services, objectSelector: {matchLabels: {slow: 'yes'}}}"
	c.hook(hooks, "validating", "v", selector, func(r servertest.Reply) answer {
		// Taking the address brings about a second call, in an attempt that starts with the quota's lock.
		if calls.Add(1) == 1 {
			c.create(services, named("rival", "spec: {ports: [{port: 80}], clusterIP: "+r.At("request.object.spec.clusterIP")+"}"))
		} else {
			close(waiting)
			<-released
		}
		return answer{}
	})
	slow := make(chan outcome)
	go func() {
		slow <- c.create(services, "{metadata: {name: s, labels: {slow: 'yes'}}, spec: {ports: [{port: 80}]}}")
	}()
	<-waiting
	other := c.create(services, named("other", "spec: {clusterIP: None}"))
	close(released)
	(<-slow).passes()
	other.passes()
	c.get(quotas+"/q").passes("status.used.services", "4")
}

func TestConcurrentCreatesUnderAQuotaCallEachWebhookOnceAndNeverOverdrawIt(t *testing.T) {
	c, hooks := start(t), startHooks(t)
	const writers, room = 24, 16
	c.limit("{pods: " + strconv.Itoa(room) + "}")
	for _, sort := range []string{"mutating", "validating"} {
		c.hook(hooks, sort, sort, "for: CREATE pods", func(servertest.Reply) answer { return answer{} })
	}
	var creates sync.WaitGroup
	var created atomic.Int32
	for i := range writers {
		creates.Go(func() {
			if result := c.pod(fmt.Sprint("p", i), ""); result.Code == http.StatusCreated {
				created.Add(1)
			} else {
				result.forbidden("exceeded quota")
			}
		})
	}
	creates.Wait()
	if wantCalls(t, hooks, 2*writers); created.Load() != room {
		t.Errorf("%d pods were created, want %d", created.Load(), room)
	}
}

func TestLaterRulesSeeWhatAMutatingWebhookHasWritten(t *testing.T) {
	c, hooks := start(t), startHooks(t)
	c.hook(hooks, "mutating", "m", "for: CREATE pods", func(servertest.Reply) answer {
		c.create(core+"serviceaccounts", named("made", ""))
		return answer{Patch: fromYAML[any](t, "[{op: add, path: /spec/serviceAccountName, value: made}]")}
	})
	c.pod("p", "").passes("spec.serviceAccountName", "made")
}

func TestAWebhookThatChangesTheNamespaceIsCalledOnceUnlessItDeletesIt(t *testing.T) {
	c, hooks := start(t), startHooks(t)
	c.create(namespaces, named("ns", "")).passes()
	c.hook(hooks, "mutating", "m", "{}", func(review servertest.Reply) answer {
		if review.At("request.name") == "last" {
			c.delete(namespaces + "/ns")
		}
		c.patch(namespaces+"/ns", "{metadata: {annotations: {touched: "+review.At("request.uid")+"}}}")
		return answer{}
	})
	c.create(namespaces+"/ns/configmaps", named("first", "")).passes()
	wantCalls(t, hooks, 1)
	c.create(namespaces+"/ns/configmaps", named("last", "")).forbidden("being terminated")
}

func TestAnApplyWhoseObjectAppearsMeanwhileBecomesAnUpdate(t *testing.T) {
	c, hooks := start(t), startHooks(t)
	c.hook(hooks, "mutating", "m", "{for: '* configmaps', objectSelector: {matchLabels: {outer: 'yes'}}}", func(servertest.Reply) answer {
		c.create(configMaps, named("a", "data: {first: v}"))
		return answer{}
	})
	const body = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {outer: 'yes'}}}"
	c.send(http.MethodPatch, configMaps+"/a?fieldManager=me", body, "Content-Type: application/apply-patch+yaml").passes("data.first", "v")
	outcome{wantCalls(t, hooks, 2)[1].review, t}.hasAt("request.operation", "UPDATE")
}

func TestValidatingWebhooksAreCalledAtOnceAndTheFirstRefusalCounts(t *testing.T) {
	c, hooks := start(t), startHooks(t)
	var arrived sync.WaitGroup
	for _, name := range []string{"a", "b", "c"} {
		arrived.Add(1)
		c.hook(hooks, "validating", name, "{}", func(servertest.Reply) answer {
			arrived.Done()
			arrived.Wait()
			return answer{Response: map[string]any{"allowed": name == "a", "warnings": []string{name}}}
		})
	}
	c.create(configMaps, named("a", "")).fails(http.StatusBadRequest, `"b.example.com" denied`).warns("a", "b", "c")
}

func TestDeletingACollectionShowsEachObjectByNameAndPassesOnWarnings(t *testing.T) {
	c, hooks := start(t), startHooks(t)
	c.create(configMaps, named("a", "")).passes()
	c.create(configMaps, named("b", "")).passes()
	c.hook(hooks, "validating", "v", "for: DELETE configmaps", func(review servertest.Reply) answer {
		if review.At("request.name") == "a" {
			return answer{Response: map[string]any{"warnings": []string{"a is going"}}}
		}
		return answer{}
	})
	c.delete(configMaps).passes().warns("a is going")
	wantCalls(t, hooks, 2)
}

func TestBrokenWebhooksAndPoliciesDoNotKeepTheServerFromItsOwnObjects(t *testing.T) {
	t.Parallel()
	config, hooks := keelson.Config{Storage: memory.New(), Controllers: []string{"none"}}, startHooks(t)
	c := cluster{servertest.Start(t, config).Settled(), t}
	const role, own = "/apis/rbac.authorization.k8s.io/v1/clusterroles/view", services + "/kubernetes"
	c.delete(role).passes()
	for _, sort := range []string{"mutating", "validating"} {
		c.hook(hooks, sort, sort, "for: CREATE,UPDATE */*", func(servertest.Reply) answer { return answer{Code: http.StatusBadGateway} })
	}
	c.create(registration+"validatingadmissionpolicies", named("p", `spec: {validations: [{expression: "false"}],
    matchConstraints: {resourceRules: `+string(toJSON(shortRules("CREATE,UPDATE */*")))+`}}`)).passes()
	c.create(registration+"validatingadmissionpolicybindings", named("b", "spec: {policyName: p, validationActions: [Deny]}")).passes()
	c.delete(own).passes()
	controllertest.Until(t, own, http.StatusOK, func() int { return c.get(own).Code })
	if err := c.Stop(); err != nil {
		t.Fatal(err)
	}

	c = cluster{servertest.Start(t, config), t}
	c.get(role).passes()
	wantCalls(t, hooks, 0)
	// Each removal is in force for the next request.
	c.create(configMaps, named("a", "")).fails(http.StatusInternalServerError, "mutating.example.com")
	c.delete(registration + "mutatingwebhookconfigurations/mutating").passes()
	c.create(configMaps, named("a", "")).fails(http.StatusUnprocessableEntity, "failed expression")
	c.delete(registration + "validatingadmissionpolicies/p").passes()
	c.create(configMaps, named("a", "")).fails(http.StatusInternalServerError, "validating.example.com")
	c.delete(registration + "validatingwebhookconfigurations").passes()
	c.create(configMaps, named("a", "")).passes()
}

func TestLaterRulesSeeWhatAMutatingWebhookHasWrittenThoughItChangedTheNamespaceToo(t *testing.T) {
	c, hooks := start(t), startHooks(t)
	c.hook(hooks, "mutating", "m", "for: CREATE pods", func(review servertest.Reply) answer {
		c.patch(namespaces+"/default", "{metadata: {annotations: {touched: "+review.At("request.uid")+"}}}")
		c.create(core+"serviceaccounts", named("made", ""))
		return answer{Patch: fromYAML[any](t, "[{op: add, path: /spec/serviceAccountName, value: made}]")}
	})
	c.pod("p", "").passes("spec.serviceAccountName", "made")
	wantCalls(t, hooks, 1)
}

func TestARequestThatRunsOutOfTimeIsNotLetPastAWebhookThatFailsOpen(t *testing.T) {
	for _, sort := range []string{"mutating", "validating"} {
		t.Run(sort, func(t *testing.T) {
			c, hooks := start(t), startHooks(t)
			c.hook(hooks, sort, "h", "failurePolicy: Ignore", func(servertest.Reply) answer { return answer{Silent: true} })
			for i := range 8 {
				c.create(configMaps+"?timeout=20ms", named(fmt.Sprint("hasty-", i), "")).fails(http.StatusGatewayTimeout, "in time")
			}
			// This write is stored after any of those.
			c.create(core+"secrets", named("last", "")).passes()
			c.get(configMaps+"?fieldSelector=metadata.name!=kube-root-ca.crt").passes("items", "[]")
		})
	}
}

func TestAnAuthorizationWebhookHoldsUpNoOtherWriterOfTheKey(t *testing.T) {
	t.Parallel()
	var c cluster
	var rounds atomic.Int32
	authorizer := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		// From the second attempt on, the request would have the object's lock.
		if round := rounds.Add(1); round <= 3 {
			c.patch(configMaps+"/a", fmt.Sprintf("{data: {k%d: v}}", round))
		}
		_, _ = io.WriteString(w, `{"status":{"allowed":true}}`)
	}))
	t.Cleanup(authorizer.Close)
	file := filepath.Join(t.TempDir(), "authorizer.yaml")
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authorizer.Certificate().Raw})
	config := fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}],
    clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}]}`, authorizer.URL, toJSON(bundle))
	if err := os.WriteFile(file, config, 0o600); err != nil {
		t.Fatal(err)
	}
	c = startWith(t, keelson.Config{AuthorizationWebhook: keelson.AuthorizationWebhook{ConfigFile: file}})
	c.create(configMaps, named("a", "")).passes()
	c.create(registration+"validatingadmissionpolicies", named("p", `spec: {validations: [{
    expression: "authorizer.serviceAccount('default', 'x').path('/' + object.metadata.resourceVersion).check('get').allowed()"}],
    matchConstraints: {objectSelector: {matchLabels: {outer: 'yes'}},
    resourceRules: `+string(toJSON(shortRules("UPDATE configmaps")))+`}}`)).passes()
	c.create(registration+"validatingadmissionpolicybindings", named("b", "spec: {policyName: p, validationActions: [Deny]}")).passes()
	c.patch(configMaps+"/a", "{metadata: {labels: {outer: 'yes'}}}").passes("data", `{"k1":"v","k2":"v","k3":"v"}`)
}
