//go:build scenario && linux

package etcdops

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// load creates objects of one resource without end, and knows which of them were acknowledged.
type load struct {
	t        *testing.T
	resource string

	mu           sync.Mutex
	acknowledged []string
}

func objects(config *rest.Config, resource string) dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(config).Resource(schema.GroupVersionResource{Version: "v1", Resource: resource}).Namespace("default")
}

func startLoad(t *testing.T, config *rest.Config, resource, kind string, writers int) (_ *load, stop func()) {
	l, client := &load{t: t, resource: resource}, objects(config, resource)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for writer := range writers {
		running.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": kind}}
				object.SetName(fmt.Sprintf("w%d-%d", writer, n))
				if _, err := client.Create(ctx, object, metav1.CreateOptions{}); err == nil {
					l.mu.Lock()
					l.acknowledged = append(l.acknowledged, object.GetName())
					l.mu.Unlock()
				}
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return l, stop
}

func (l *load) written() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.acknowledged)
}

// wantProgress waits for more writes to be acknowledged.
func (l *load) wantProgress() {
	l.t.Helper()
	before := len(l.written())
	eventually(l.t, func() error {
		if len(l.written()) < before+10 {
			return fmt.Errorf("no more %s are written", l.resource)
		}
		return nil
	})
}

// missing returns those of some names that a server does not have.
func (l *load) missing(config *rest.Config, names []string) []string {
	l.t.Helper()
	has := map[string]bool{}
	eventually(l.t, func() error {
		list, err := objects(config, l.resource).List(l.t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, item := range list.Items {
			has[item.GetName()] = true
		}
		return nil
	})
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return has[name] })
}

func (l *load) wantKept(config *rest.Config, names []string) {
	l.t.Helper()
	if lost := l.missing(config, names); len(lost) > 0 || len(names) == 0 {
		l.t.Fatalf("of %d acknowledged %s, these are lost: %q", len(names), l.resource, lost)
	}
	l.t.Logf("all %d acknowledged %s are there", len(names), l.resource)
}
