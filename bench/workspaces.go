package main

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/launch"
)

const workspaceCollection = "/apis/keelson.dev/v1/workspaces"

// measureWorkspaces records what many workspaces cost one server. The reference has none, so what they are set beside is
// the same server with one.
func measureWorkspaces(ctx context.Context, o *options, side string, all *results) error {
	if side != keelsonSide {
		return nil
	}
	return runSession(ctx, o, side, "json", all, func(s *session) error {
		if err := s.enter(ctx, 0); err != nil {
			return err
		}
		if err := s.loadWorkspaces(ctx, "with 1 workspace", 1); err != nil {
			return err
		}
		for _, step := range []func(context.Context) error{s.addWorkspaces, s.enterOneByOne} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		if err := s.loadWorkspaces(ctx, fmt.Sprintf("in 1 of %d workspaces", s.workspaces), 1); err != nil {
			return err
		}
		if err := s.loadWorkspaces(ctx, fmt.Sprintf("spread over %d workspaces", s.workspaces), s.workspaces); err != nil {
			return err
		}
		return s.startAgain(ctx)
	})
}

func (s *session) newWorkspace(i int) request {
	body := fmt.Appendf(nil, `{"metadata":{"name":"w%d"}}`, i)
	return request{method: http.MethodPost, path: workspaceCollection, contentType: "application/json", body: body, code: http.StatusCreated}
}

func tenantMaps(i int) string {
	return fmt.Sprintf("/clusters/w%d/api/v1/namespaces/default/configmaps", i)
}

func (s *session) newTenantMap(i int, name string) request {
	return s.client.create(tenantMaps(i), &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: metav1.ObjectMeta{Name: name},
		Data: map[string]string{"key": strings.Repeat("v", 1000)},
	})
}

// enter creates a workspace, and writes to it.
func (s *session) enter(ctx context.Context, i int) error {
	_, err := s.client.doAll(ctx, []request{s.newWorkspace(i), s.newTenantMap(i, "first")}, 1)
	return err
}

// addWorkspaces gives each new workspace one object, lets them rest, and records what they hold.
func (s *session) addWorkspaces(ctx context.Context) error {
	before, goroutinesBefore, err := s.holdings(ctx)
	if err != nil {
		return err
	}
	var creates, writes []request
	for i := 1; i <= s.workspaces; i++ {
		creates, writes = append(creates, s.newWorkspace(i)), append(writes, s.newTenantMap(i, "first"))
	}
	for _, requests := range [][]request{creates, writes} {
		if _, err := s.client.doAll(ctx, requests, s.callers); err != nil {
			return err
		}
	}
	after, goroutines, err := s.holdings(ctx)
	title := fmt.Sprintf("%d idle workspaces, each with one ConfigMap: ", s.workspaces)
	s.record(measure{footprintTable, title + "resident memory of each", "KB", 0}, (after.resident-before.resident)*1024/float64(s.workspaces))
	s.record(measure{footprintTable, title + "goroutines with them", "count", 0}, goroutines)
	s.record(measure{footprintTable, title + "goroutines without them", "count", 0}, goroutinesBefore)
	return err
}

// holdings lets the server rest, and returns its memory and how many goroutines it has.
func (s *session) holdings(ctx context.Context) (m memory, goroutines float64, err error) {
	time.Sleep(s.rest)
	profile, err := s.client.fetch(ctx, 0, "/debug/pprof/goroutine?debug=1")
	if err != nil {
		return m, 0, err
	}
	if _, err := fmt.Sscanf(string(profile), "goroutine profile: total %f", &goroutines); err != nil {
		return m, 0, fmt.Errorf("read the count of goroutines: %w", err)
	}
	m, err = readMemory(s.server.PIDs)
	return m, goroutines, err
}

func (s *session) enterOneByOne(ctx context.Context) error {
	var took []time.Duration
	for i := range max(s.lone, 1) {
		began := time.Now()
		if err := s.enter(ctx, s.workspaces+1+i); err != nil {
			return err
		}
		took = append(took, time.Since(began))
	}
	slices.Sort(took)
	const title = "from a workspace's create to the answer to its first write: "
	s.record(measure{loneTable, title + "median", "ms", 0}, milliseconds(percentile(took, 50)))
	s.record(measure{loneTable, title + "p99", "ms", 0}, milliseconds(percentile(took, 99)))
	return nil
}

// loadWorkspaces creates, reads and deletes ConfigMaps in the first few workspaces.
func (s *session) loadWorkspaces(ctx context.Context, where string, few int) error {
	var creates, gets, deletes []request
	for i := range s.objects {
		name := fmt.Sprintf("map-%d", i)
		path := tenantMaps(i%few) + "/" + name
		creates, gets = append(creates, s.newTenantMap(i%few, name)), append(gets, get(path).expecting(`"name":"`+name+`"`, 1))
		deletes = append(deletes, request{method: http.MethodDelete, path: path, code: http.StatusOK})
	}
	// A get is so cheap that one round of them would be lost in the noise.
	for i, requests := range [][]request{creates, slices.Repeat(gets, 5), deletes} {
		verb := [...]string{"create", "get", "delete"}[i]
		saveProfile := s.startProfileNamed(ctx, strings.ReplaceAll(verb+" "+where, " ", "-"))
		before, err := cpuTime(s.server.PIDs)
		if err != nil {
			return err
		}
		if _, err := s.client.doAll(ctx, requests, s.callers); err != nil {
			return err
		}
		time.Sleep(min(aftermath, s.rest))
		after, err := cpuTime(s.server.PIDs)
		if err != nil {
			return err
		}
		s.record(measure{cpuTable, "ConfigMap " + verb + ", " + where, "µs", 0}, milliseconds(after-before)*1000/float64(len(requests)))
		if err := saveProfile(); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) startAgain(ctx context.Context) error {
	if _, err := s.server.Stop(); err != nil {
		return err
	}
	again, err := launch.Keelson(ctx, s.keelson, filepath.Dir(s.server.Kubeconfig))
	if err != nil {
		return err
	}
	defer again.Kill()
	s.record(measure{footprintTable, fmt.Sprintf("time to ready with %d workspaces", s.workspaces), "ms", 0}, milliseconds(again.Ready))
	c, err := connect(ctx, again.Config, "json", 1)
	if err != nil {
		return err
	}
	defer c.close()
	return c.do(ctx, 0, get(tenantMaps(s.workspaces)+"/first"))
}
