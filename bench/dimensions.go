package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// dimension is one way in which a server's load can grow.
type dimension struct {
	name  string
	sizes []int
	// add brings the store from one size to the next, with no server running. It may be nil.
	add func(g *growthTrial, ctx context.Context, from, to int) error
	// use makes a new server hold what it would if all that were in use, for as long as ctx lasts. It may be nil.
	use func(g *growthTrial, ctx context.Context, s *session, size int) error
	// prefix leads to the workspace in which requests are measured.
	prefix string
	// grows has the figures whose job grows with the size.
	grows []string
}

func dimensions(n int) []dimension {
	tenfold := func(size int) []int { return []int{max(size, 1), 10 * max(size, 1)} }
	stored := []string{memoryFigure, readyFigure}
	return []dimension{
		{name: "objects", sizes: []int{n, 10 * n, 100 * n}, add: (*growthTrial).addObjects, grows: append(stored, searchFigure)},
		{name: "watchers", sizes: tenfold(n / 10), use: (*growthTrial).useWatchers, grows: []string{memoryFigure}},
		{
			name: "workspaces", sizes: tenfold(n / 10), add: (*growthTrial).addWorkspaces, use: (*growthTrial).useWorkspaces,
			prefix: "/clusters/w0", grows: stored,
		},
		{name: "definitions", sizes: tenfold(n / 100), add: (*growthTrial).addDefinitions, use: (*growthTrial).useDefinitions, grows: stored},
		{name: "changes", sizes: tenfold(5 * n), add: (*growthTrial).addChanges},
	}
}

// mapsPerNamespace is how many of the added objects share a namespace.
const mapsPerNamespace = 1000

// fillLike writes straight to the store, since a million creates would take minutes. write gets the stored form of the
// first probe and of its namespace.
func (g *growthTrial) fillLike(
	ctx context.Context, write func(probe, namespace storage.Change, add func(storage.Change) error) error,
) error {
	return g.store.with(ctx, func(log storage.Log) error {
		var probe, namespace storage.Change
		f := newFiller(log)
		if _, err := log.Snapshot(ctx, func(c storage.Change) error {
			switch {
			case c.Workspace != 0:
			case c.Resource == "namespaces" && c.Name == "default":
				namespace = c
			case c.Resource == "configmaps" && c.Namespace == "default":
				if f.live[c.Key] = c.Revision; c.Name == objectName(0) {
					probe = c
				}
			}
			return nil
		}); err != nil {
			return err
		}
		return f.fill(ctx, g.store.upkeep, func(add func(storage.Change) error) error { return write(probe, namespace, add) })
	})
}

// altered returns a change of now, with each old text replaced by the new that follows it. The index has lengths, so
// what is replaced there must keep its own.
func altered(c storage.Change, oldAndNew ...string) storage.Change {
	c.Recorded, c.Valid = time.Now(), time.Time{}
	for pair := range slices.Chunk(oldAndNew, 2) {
		c.Body = bytes.ReplaceAll(c.Body, []byte(pair[0]), []byte(pair[1]))
		c.Index = bytes.ReplaceAll(c.Index, []byte(pair[0]), []byte(pair[1]))
	}
	return c
}

// addObjects adds ConfigMaps like the probes, in other namespaces, and with a label that no list asks for.
func (g *growthTrial) addObjects(ctx context.Context, from, to int) error {
	return g.fillLike(ctx, func(probe, namespace storage.Change, add func(storage.Change) error) (err error) {
		for i := from; i < to && err == nil; i++ {
			name := fmt.Sprintf("ns-%04d", i/mapsPerNamespace)
			if i%mapsPerNamespace == 0 {
				c := altered(namespace, namespace.Name, name)
				c.Name = name
				if err := add(c); err != nil {
					return err
				}
			}
			c := altered(probe, objectName(0), objectName(i), serial(0), serial(i), "shard-", "other-", probe.Namespace, name)
			c.Namespace, c.Name = name, objectName(i)
			err = add(c)
		}
		return err
	})
}

// addChanges gives the probes a past.
func (g *growthTrial) addChanges(ctx context.Context, from, to int) error {
	return g.fillLike(ctx, func(probe, _ storage.Change, add func(storage.Change) error) (err error) {
		for n := from; n < to && err == nil; n++ {
			i := n % g.probes
			c := altered(probe, objectName(0), objectName(i), serial(0), serial(i), shard(0), shard(i), `"state":"`, fmt.Sprintf(`"state":"%d-`, n))
			c.Name, c.Verb = objectName(i), "update"
			err = add(c)
		}
		return err
	})
}

func (g *growthTrial) useWatchers(ctx context.Context, s *session, size int) error {
	// Each connection carries 100 of them.
	own, err := connect(ctx, s.server.Config, "json", size/100+1)
	if err != nil {
		return err
	}
	// None is for a probe: half follow one other object beside them, as kubelets do, and half another namespace.
	_, err = inParallel(ctx, size, g.connections, func(_ context.Context, _, i int) error {
		path := g.probePath() + "?watch=true&fieldSelector=metadata.name%3D" + objectName(g.probes+i)
		if i%2 == 0 {
			path = collection(fmt.Sprint("other-", i), "configmaps?watch=true")
		}
		stream, err := own.open(ctx, i, get(path), own.encoding.mediaType)
		if err != nil {
			return err
		}
		go func() {
			defer stream.Close()
			if _, _ = stream.Read(make([]byte, 1)); ctx.Err() == nil {
				g.disturbed.Store(true)
			}
		}()
		return nil
	})
	return err
}

func (g *growthTrial) addWorkspaces(ctx context.Context, from, to int) error {
	return g.store.serve(ctx, g.options, func(s *session) error {
		_, err := inParallel(ctx, to-from, g.callers, func(ctx context.Context, _, i int) error { return s.enter(ctx, 1+from+i) })
		return err
	})
}

func (g *growthTrial) useWorkspaces(ctx context.Context, s *session, size int) error {
	_, err := s.client.doAll(ctx, repeat(false, size, 0, func(i int) request {
		return get(tenantMaps(1+i)+"/first").expecting(`"name":"first"`, 1)
	}), g.callers)
	return err
}

// smallDefinition is that of App under another name, with ten in a group.
func smallDefinition(i int) []byte {
	return []byte(strings.NewReplacer("bench.example", groupOf(i), "apps", fmt.Sprint("apps", i), `"App"`, fmt.Sprintf(`"App%d"`, i)).
		Replace(appDefinition))
}

func (g *growthTrial) addDefinitions(ctx context.Context, from, to int) error {
	return g.store.serve(ctx, g.options, func(s *session) error {
		_, err := s.client.doAll(ctx, repeat(false, to-from, 0, func(i int) request { return define(smallDefinition(from + i)) }), g.connections)
		return err
	})
}

// useDefinitions writes an object of each kind, which compiles its schema and its rule.
func (g *growthTrial) useDefinitions(ctx context.Context, s *session, size int) error {
	_, err := inParallel(ctx, size, g.connections, func(ctx context.Context, _, i int) error {
		path := fmt.Sprintf("/apis/%s/v1/namespaces/default/apps%d", groupOf(i), i)
		body := fmt.Sprintf(`{"apiVersion":"%s/v1","kind":"App%d","metadata":{"name":"of-%d"},"spec":{"image":"web"}}`, groupOf(i), i, size)
		return s.await(ctx, postJSON(path, body).expecting(`"strategy":"Rolling"`, 1))
	})
	return err
}
