package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

const (
	definitionsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	applyPatch      = "application/apply-patch+yaml"

	// appDefinition has what an operator's kind usually has: defaults, bounds, a keyed list, a rule, and a status.
	appDefinition = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"apps.bench.example"},
"spec":{"group":"bench.example","scope":"Namespaced","names":{"kind":"App","plural":"apps"},
"versions":[{"name":"v1","served":true,"storage":true,"subresources":{"status":{}},"schema":{"openAPIV3Schema":{"type":"object",
"properties":{
 "status":{"type":"object","properties":{"ready":{"type":"integer"}}},
 "spec":{"type":"object","required":["image"],
  "x-kubernetes-validations":[{"rule":"self.minReplicas <= self.maxReplicas","message":"minReplicas is above maxReplicas"}],
  "properties":{
   "image":{"type":"string","maxLength":256},
   "instance":{"type":"string"},
   "minReplicas":{"type":"integer","minimum":0,"default":1},
   "maxReplicas":{"type":"integer","maximum":100,"default":1},
   "strategy":{"type":"string","enum":["Rolling","Recreate"],"default":"Rolling"},
   "args":{"type":"array","items":{"type":"string"}},
   "env":{"type":"object","additionalProperties":{"type":"string"}},
   "ports":{"type":"array","x-kubernetes-list-type":"map","x-kubernetes-list-map-keys":["name"],
    "items":{"type":"object","required":["name","port"],"properties":{
     "name":{"type":"string","pattern":"^[a-z][-a-z0-9]*$"},
     "port":{"type":"integer","minimum":1,"maximum":65535},
     "protocol":{"type":"string","default":"TCP"}}}}}}}}}}]}}`
)

func customWorkloads() []workload {
	return []workload{
		{name: "custom-create", title: "custom resource apply, creating", target: 8, p99Target: 4, setUp: defineApps, requests: createApps},
		{name: "custom-change", title: "custom resource apply, changing", needs: "custom-create", target: 8, p99Target: 4, requests: changeApps},
		{name: "custom-status", title: "custom resource status patch", needs: "custom-create", target: 8, p99Target: 4, requests: reportApps},
		{name: "custom-list", title: "list of all custom resources", needs: "custom-create", target: 30, p99Target: 1, requests: listApps},
	}
}

func apps(namespace string) string { return "/apis/bench.example/v1/namespaces/" + namespace + "/apps" }

func define(definition []byte) request {
	return request{
		method: http.MethodPost, path: definitionsPath, contentType: "application/json", body: definition, code: http.StatusCreated,
	}
}

// defineApps also writes once, as a dry run, so that neither server's one-time work counts towards an apply.
func defineApps(ctx context.Context, s *session, lone bool) error {
	if lone {
		return nil
	}
	if err := s.client.do(ctx, 0, define([]byte(appDefinition))); err != nil {
		return err
	}
	first := applyApp(mainNamespace, 0, "1.0", http.StatusCreated)
	first.path += "&dryRun=All"
	if err := s.await(ctx, first); err != nil {
		return err
	}
	// For its first seconds the reference holds back each create of a new kind.
	time.Sleep(3 * s.rest)
	return nil
}

// await repeats a request until a server that is still setting a kind up answers it as expected.
func (s *session) await(ctx context.Context, r request) error {
	for deadline := time.Now().Add(10 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		err := s.client.do(ctx, 0, r)
		// The reference answers 429 while it fills a new kind's cache.
		refusal, ok := errors.AsType[*statusError](err)
		if !ok || refusal.code != http.StatusNotFound && refusal.code != http.StatusTooManyRequests || time.Now().After(deadline) {
			return err
		}
	}
}

// applyApp sends JSON, as client-go does.
func applyApp(namespace string, i int, release string, code int) request {
	image := "registry.example.com/shop/web:" + release
	body := fmt.Appendf(nil, `{"apiVersion":"bench.example/v1","kind":"App","metadata":{"name":%q,"labels":{"app":"web","shard":%q}},`+
		`"spec":{"image":%q,"instance":%q,"minReplicas":2,"maxReplicas":10,"args":["--port","8080"],`+
		`"env":{"LOG_LEVEL":"info","REGION":"north"},"ports":[{"name":"http","port":8080},{"name":"metrics","port":9090}]}}`,
		objectName(i), shard(i), image, serial(i))
	return request{
		method: http.MethodPatch, path: apps(namespace) + "/" + objectName(i) + "?fieldManager=bench&force=true",
		contentType: applyPatch, body: body, code: code,
	}.expecting(serial(i), 1).expecting(image, 1).expecting(`"strategy":"Rolling"`, 1)
}

func createApps(s *session, lone bool) []request {
	namespace := mainNamespace
	if lone {
		namespace = loneNamespace
	}
	return repeat(lone, s.objects, s.lone, func(i int) request { return applyApp(namespace, i, "1.0", http.StatusCreated) })
}

func changeApps(s *session, lone bool) []request {
	return repeat(lone, s.objects, s.lone, func(i int) request {
		release := "2.0"
		if lone {
			release = fmt.Sprint("3.", i)
		}
		return applyApp(mainNamespace, i%s.objects, release, http.StatusOK).expecting(`"generation":1,`, 0)
	})
}

// reportApps sends merge patches, as most operators do.
func reportApps(s *session, lone bool) []request {
	return repeat(lone, s.objects, s.lone, func(i int) request {
		ready := `"ready":1`
		if lone {
			ready = fmt.Sprintf(`"ready":%d`, 2+i)
		}
		return request{
			method: http.MethodPatch, path: apps(mainNamespace) + "/" + objectName(i%s.objects) + "/status",
			contentType: "application/merge-patch+json", body: []byte(`{"status":{` + ready + `}}`), code: http.StatusOK,
		}.expecting(ready, 1)
	})
}

func listApps(s *session, lone bool) []request {
	return repeat(lone, s.callers, max(s.lone/64, 1), func(int) request {
		return get(apps(mainNamespace)).expecting(serialPrefix, s.objects)
	})
}
