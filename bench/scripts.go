package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The rule is that a Pod's images have a tag. The script and the webhook each state it.
const (
	imageScript = `function validate({object}) {
  object.spec.containers.forEach((c, i) => {
    if (!/:[\w.-]+$/.test(c.image)) deny("spec.containers[" + i + "].image", "needs a tag")
  })
}`
	podRules    = `"rules":[{"apiGroups":[""],"apiVersions":["v1"],"resources":["pods"],"operations":["CREATE"]}]`
	scriptsPath = "/apis/keelson.dev/v1/scripts"
	hooksPath   = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
)

func reviewImages(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var pod corev1.Pod
	if json.NewDecoder(r.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &pod) != nil {
		http.Error(w, "this is no review of a Pod", http.StatusBadRequest)
		return
	}
	answer := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return !strings.Contains(c.Image, ":") }) {
		answer.Allowed, answer.Result = false, &metav1.Status{Code: http.StatusUnprocessableEntity, Message: "needs a tag"}
	}
	review.Request, review.Response = nil, answer
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

// measureScripts creates Pods on a new server for each way to state the rule. A script's workers count as the server.
// The webhook runs in the load generator, so its own CPU does not count.
func measureScripts(ctx context.Context, o *options, side string, all *results) error {
	hook := httptest.NewUnstartedServer(http.HandlerFunc(reviewImages))
	hook.EnableHTTP2 = true
	hook.StartTLS()
	defer hook.Close()
	bundle := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw}))
	ways := []struct{ title, path, body string }{
		{title: "no rule"},
		{"a webhook", hooksPath, fmt.Sprintf(`{"metadata":{"name":"images"},"webhooks":[{"name":"images.bench.example",%s,"sideEffects":"None",`+
			`"admissionReviewVersions":["v1"],"clientConfig":{"url":%q,"caBundle":%q}}]}`, podRules, hook.URL, bundle)},
		{"a script", scriptsPath, fmt.Sprintf(`{"metadata":{"name":"images"},"spec":{%s,"source":%q}}`, podRules, imageScript)},
	}
	for _, way := range ways {
		if way.path == scriptsPath && side != keelsonSide {
			continue
		}
		err := runSession(ctx, o, side, "json", all, func(s *session) error {
			if err := s.createNamespaces(ctx); err != nil {
				return err
			}
			if way.path != "" {
				if err := s.enforce(ctx, way.path, way.body); err != nil {
					return err
				}
			}
			// The lone caller's Pods warm the server up, with enough callers that all workers start.
			if _, err := s.client.doAll(ctx, createPods(s, true), s.callers); err != nil {
				return err
			}
			s.server.PIDs = append(s.server.PIDs, children(s.server.PIDs[0])...)
			requests := createPods(s, false)
			return s.measure(ctx, workload{name: "scripts", title: "Pod create under " + way.title}, false,
				func() ([]time.Duration, error) { return s.client.doAll(ctx, requests, s.callers) })
		})
		if err != nil {
			return fmt.Errorf("%s: %w", way.title, err)
		}
	}
	return nil
}

// enforce creates the rule, and waits until it refuses a Pod.
func (s *session) enforce(ctx context.Context, path, body string) error {
	rule := request{method: http.MethodPost, path: path, contentType: "application/json", body: []byte(body), code: http.StatusCreated}
	if err := s.client.do(ctx, 0, rule); err != nil {
		return err
	}
	untagged := pod(0)
	untagged.Spec.Containers[0].Image = "untagged"
	refused := s.client.create(collection(mainNamespace, "pods?dryRun=All"), untagged)
	refused.code = http.StatusUnprocessableEntity
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err := s.client.do(ctx, 0, refused); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func children(parent int) (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range files {
		status, _ := os.ReadFile(file) // The process may have ended.
		if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}
