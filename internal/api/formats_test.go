package api_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/yaml"
)

const asTable = "Accept: application/json;as=Table;g=meta.k8s.io;v=v1"

func TestProtobufAndJSONClientsSeeTheSameObjects(t *testing.T) {
	s := start(t)
	clientFor := func(contentType string) *kubernetes.Clientset {
		config := s.RESTConfig()
		config.ContentType, config.AcceptContentTypes = contentType, contentType
		return must(kubernetes.NewForConfig(config))
	}
	binary, text := clientFor(runtime.ContentTypeProtobuf).CoreV1().Pods("default"), clientFor(runtime.ContentTypeJSON).CoreV1().Pods("default")
	events := must(binary.Watch(t.Context(), metav1.ListOptions{}))
	defer events.Stop()
	same := func(what string, a, b metav1.Object) {
		t.Helper()
		if !equality.Semantic.DeepEqual(a, b) {
			t.Errorf("%s differs:\n%+v\n%+v", what, a, b)
		}
	}

	for _, name := range []string{"a", "b"} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}}}
		created := must(binary.Create(t.Context(), pod, metav1.CreateOptions{}))
		want := must(text.Get(t.Context(), name, metav1.GetOptions{}))
		same("the answer to a create", created, want)
		same("a get", must(binary.Get(t.Context(), name, metav1.GetOptions{})), want)
		same("an event", (<-events.ResultChan()).Object.(*corev1.Pod), want)
	}
	page := metav1.ListOptions{Limit: 1}
	if a, b := must(binary.List(t.Context(), page)), must(text.List(t.Context(), page)); !equality.Semantic.DeepEqual(a, b) || a.Continue == "" {
		t.Errorf("the lists differ:\n%+v\n%+v", a, b)
	}
	if err := binary.Delete(t.Context(), "a", *metav1.NewPreconditionDeleteOptions("other")); !apierrors.IsConflict(err) {
		t.Errorf("a delete with options in protobuf got %v", err)
	}
	future := must(binary.Watch(t.Context(), metav1.ListOptions{ResourceVersion: "9000000000000000000"}))
	defer future.Stop()
	if e := <-future.ResultChan(); e.Type != watch.Error || !apierrors.IsTimeout(apierrors.FromObject(e.Object)) {
		t.Errorf("got %+v", e)
	}
}

func TestALongListHasTheSameObjectsInEveryEncodingAndPageSize(t *testing.T) {
	const objects = 1200 // more than a list holds on to, or sends in one write
	s := start(t)
	var creating sync.WaitGroup
	for worker := range 40 {
		creating.Go(func() {
			for i := worker; i < objects; i += 40 {
				s.Must(201, "POST", secrets, fmt.Sprintf(`{"metadata":{"name":"s%04d","labels":{"rare":"%t"}}}`, i, i%20 == 0))
			}
		})
	}
	creating.Wait()
	for _, contentType := range []string{runtime.ContentTypeProtobuf, runtime.ContentTypeJSON} {
		config := s.RESTConfig()
		config.ContentType, config.AcceptContentTypes, config.QPS = contentType, contentType, -1
		client := must(kubernetes.NewForConfig(config)).CoreV1().Secrets("default")
		for selector, selects := range map[string]func(int) bool{
			"":                func(int) bool { return true },
			"rare=true":       func(i int) bool { return i%20 == 0 },
			"rare in (false)": func(i int) bool { return i%20 > 0 },
		} {
			for _, limit := range []int64{0, 1024, 1100} {
				var got, want []string
				for options := (metav1.ListOptions{LabelSelector: selector, Limit: limit}); got == nil || options.Continue != ""; {
					list := must(client.List(t.Context(), options))
					if options.Continue = list.Continue; list.Continue != "" && int64(len(list.Items)) != limit || len(list.Items) == 0 {
						t.Fatalf("%s, %q: a page of %d has %d", contentType, selector, limit, len(list.Items))
					}
					for _, secret := range list.Items {
						got = append(got, secret.Name)
					}
				}
				for i := range objects {
					if selects(i) {
						want = append(want, fmt.Sprintf("s%04d", i))
					}
				}
				if !slices.Equal(got, want) {
					t.Errorf("%s, %q, in pages of %d: got %d objects, want %d", contentType, selector, limit, len(got), len(want))
				}
			}
		}
	}
}

func TestEveryStyleOfAnAnswerHasTheSameContent(t *testing.T) {
	s := start(t)
	for i := range 3 {
		s.Must(201, "POST", secrets, fmt.Sprintf(`{"metadata":{"name":"s%d","annotations":{"a":"x\n%s"}}}`, i, strings.Repeat("y", 150<<10)))
	}
	for _, path := range []string{secrets + "?", secrets + "/s1?", secrets + "?labelSelector=none&", secrets + "?limit=1&", "/apis?", "/version?"} {
		var want, got any
		compact := s.Must(200, "GET", path, "")
		if err := json.Unmarshal(compact.Body, &want); err != nil {
			t.Fatal(err)
		}
		pretty := s.Must(200, "GET", path+"pretty=true", "")
		if err := json.Unmarshal(pretty.Body, &got); err != nil || !reflect.DeepEqual(got, want) || !strings.HasPrefix(string(pretty.Body), "{\n  ") {
			t.Errorf("%s, indented: %v: %.300s", path, err, pretty.Body)
		}
		text := s.Must(200, "GET", path, "", "Accept: application/yaml")
		if got = nil; yaml.Unmarshal(text.Body, &got) != nil || !reflect.DeepEqual(got, want) || text.Body[0] == '{' {
			t.Errorf("%s, as YAML: %.300s", path, text.Body)
		}
	}
}

func TestMetadataClientsGetListWatchAndPatch(t *testing.T) {
	s := start(t)
	want := s.Must(201, "POST", secrets, `{"metadata":{"name":"s","annotations":{"a":"}\"{"}},"stringData":{"k":"v"}}`)
	client := must(metadata.NewForConfig(s.RESTConfig())).Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace("default")
	events := must(client.Watch(t.Context(), metav1.ListOptions{}))
	defer events.Stop()
	for i, got := range []*metav1.PartialObjectMetadata{
		must(client.Get(t.Context(), "s", metav1.GetOptions{})),
		&must(client.List(t.Context(), metav1.ListOptions{})).Items[0],
		(<-events.ResultChan()).Object.(*metav1.PartialObjectMetadata),
		must(client.Patch(t.Context(), "s", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})),
	} {
		if got.ResourceVersion != version(want) || got.Annotations["a"] != `}"{` {
			t.Errorf("answer %d is %+v", i, got)
		}
	}
	expect(t, s.Must(200, "GET", secrets, "", "Accept: application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"),
		"kind", "PartialObjectMetadataList", "items.0.metadata", want.At("metadata"), "items.0.data", "")
}

func TestATableHasColumnsCellsAndWhatItsRowsShouldCarry(t *testing.T) {
	s := start(t)
	s.Must(201, "POST", deployments, deployment)
	expect(t, s.Must(200, "GET", deployments, "", asTable), "kind", "Table", "columnDefinitions.1.name", "Ready",
		"columnDefinitions.5.priority", "1", "rows.0.cells.1", "0/1", "rows.0.object.kind", "PartialObjectMetadata")
	expect(t, s.Must(200, "GET", deployments+"/d?includeObject=Object", "", asTable), "rows.0.object.spec.replicas", "1")
	expect(t, s.Must(200, "GET", deployments+"/d/scale?includeObject=None", "", asTable), "rows.0.cells.1", "1", "rows.0.object", "")

	events := open(t, s, deployments+"?watch=1", asTable)
	s.Must(200, "DELETE", deployments+"/d", "")
	expect(t, events(), "object.columnDefinitions.0.name", "Name", "object.rows.0.cells.0", "d")
	expect(t, events(), "type", "DELETED", "object.columnDefinitions", "", "object.rows.0.cells.0", "d")
}

func TestAKindInTwoGroupsShowsTheSameObjects(t *testing.T) {
	s := start(t)
	const events = "/apis/events.k8s.io/v1/namespaces/default/events"
	next := open(t, s, events+"?watch=1&fieldSelector=regarding.name%3Dp")
	s.Must(201, "POST", "/api/v1/namespaces/default/events", `{"metadata":{"name":"e"},"message":"hi","involvedObject":{"name":"p","namespace":"default"}}`)
	expect(t, s.Must(200, "GET", events, ""), "apiVersion", "events.k8s.io/v1", "items.0.note", "hi")
	expect(t, next(), "object.apiVersion", "events.k8s.io/v1", "object.regarding.name", "p")
}

func TestBothFormsOfDiscoveryAgreeAndAllThatTheyListCanBeListed(t *testing.T) {
	s := start(t)
	describe := func(legacy bool) (all []string) {
		client := must(discovery.NewDiscoveryClientForConfig(s.RESTConfig()))
		client.UseLegacyDiscovery = legacy
		_, lists, err := client.ServerGroupsAndResources()
		if err != nil {
			t.Fatal(err)
		}
		for _, list := range lists {
			for _, r := range list.APIResources {
				all = append(all, fmt.Sprint(list.GroupVersion, r.Name, r.Kind, r.Namespaced, r.Verbs, r.ShortNames, r.Categories))
				if root := "/apis/"; legacy && slices.Contains(r.Verbs, "list") {
					if list.GroupVersion == "v1" {
						root = "/api/"
					}
					expect(t, s.Must(200, "GET", root+list.GroupVersion+"/"+r.Name, ""), "kind", r.Kind+"List")
					expect(t, s.Must(200, "GET", root+list.GroupVersion+"/"+r.Name, "", asTable), "kind", "Table")
					s.Must(200, "GET", root+list.GroupVersion+"/"+r.Name+"?watch=1&allowWatchBookmarks=true&timeoutSeconds=-1", "", asTable)
				}
			}
		}
		slices.Sort(all)
		return all
	}
	if plain, aggregated := describe(true), describe(false); len(plain) < 80 || !slices.Equal(plain, aggregated) {
		t.Errorf("plain: %q\naggregated: %q", plain, aggregated)
	}
	const accept = "Accept: application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
	s.Must(304, "GET", "/apis", "", accept, "If-None-Match: "+s.Must(200, "GET", "/apis", "", accept).Header.Get("ETag"))
}
