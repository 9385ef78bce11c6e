package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"time"
)

const (
	// Each churner keeps soakPods Pods in a namespace of its own.
	soakChurners = 4
	soakPods     = 100
	// A watcher stays for so many replacements, and a workspace for so many watchers.
	soakStay       = 10
	soakTenantStay = 5
)

// churner replaces its oldest Pod with one of a new name, again and again, so that whatever the server keeps by
// name adds up. It works through one connection after another, and each has a watcher that must see every change.
type churner struct {
	*session
	id        int
	namespace string
	// The Pods from next-soakPods up to next exist.
	next, watches int
}

func (s *session) newChurners(ctx context.Context) (all []*churner, _ error) {
	for id := range soakChurners {
		c := &churner{session: s, id: id, namespace: fmt.Sprint("soak-", id), next: soakPods}
		if err := s.client.addNamespace(ctx, c.namespace); err != nil {
			return nil, err
		}
		pods := repeat(false, soakPods, 0, func(i int) request { return s.client.createBoundPod(c.namespace, i, i) })
		if _, err := s.client.doAll(ctx, pods, s.callers); err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	return all, nil
}

func (c *churner) run(ctx context.Context, over <-chan struct{}) error {
	pace := time.NewTicker(max(soakChurners*time.Second/time.Duration(c.soakRate), 1))
	defer pace.Stop()
	for ; ; c.watches++ {
		select {
		case <-over:
			return nil
		default:
		}
		if err := c.visit(ctx, pace.C); err != nil {
			return fmt.Errorf("%s, Pod %d: %w", c.namespace, c.next, err)
		}
		if c.id == 0 {
			if err := c.churnTenant(ctx); err != nil {
				return err
			}
		}
	}
}

// visit is the life of one connection and its watcher.
func (c *churner) visit(ctx context.Context, pace <-chan time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, deliveryLimit)
	defer cancel()
	own, err := connect(ctx, c.server.Config, c.encodings[(c.id+c.watches)%len(c.encodings)], 1)
	if err != nil {
		return err
	}
	defer own.close()
	pods := collection(c.namespace, "pods")
	stream, err := own.open(ctx, 0, get(pods+"?watch=true"), own.encoding.mediaType)
	if err != nil {
		return err
	}
	defer stream.Close()
	events := bufio.NewReaderSize(stream, eventBytes)
	for i := c.next - soakPods; i < c.next; i++ {
		if err := own.expectEvent(events, "ADDED", serial(i)); err != nil {
			return err
		}
	}
	for range soakStay {
		<-pace
		if err := c.replace(ctx, own, events); err != nil {
			return err
		}
	}
	return own.do(ctx, 0, get(pods).expecting(serialPrefix, soakPods))
}

func (c *churner) replace(ctx context.Context, own *client, events *bufio.Reader) error {
	pods, i, oldest := collection(c.namespace, "pods"), c.next, c.next-soakPods
	for _, r := range []request{
		own.createBoundPod(c.namespace, i, i),
		reportRunning(c.namespace, i, i),
		remove(pods+"/"+objectName(oldest)+"?gracePeriodSeconds=0").expecting(serial(oldest), 1),
		get(pods+"/"+objectName(i)).expecting(containerID(i), 1),
		get(pods+"?labelSelector=shard%3D"+shard(i)).expecting(serialPrefix, soakPods/shards).expecting(serial(i), 1),
	} {
		if err := own.do(ctx, 0, r); err != nil {
			return err
		}
	}
	c.next++
	for _, want := range [][2]string{
		{"ADDED", serial(i)}, {"MODIFIED", containerID(i)}, {"MODIFIED", serial(oldest)}, {"DELETED", serial(oldest)},
	} {
		if err := own.expectEvent(events, want[0], want[1]); err != nil {
			return err
		}
	}
	return nil
}

// churnTenant makes a workspace, uses it, and later deletes it.
func (c *churner) churnTenant(ctx context.Context) error {
	tenant := c.watches / soakTenantStay
	switch c.watches % soakTenantStay {
	case 0:
		return c.enter(ctx, tenant)
	case soakTenantStay - 1:
		return c.client.do(ctx, 0, remove(fmt.Sprint(workspaceCollection, "/w", tenant)))
	}
	return c.client.do(ctx, 0, get(tenantMaps(tenant)+"/first").expecting(`"name":"first"`, 1))
}

// eventBytes has room for an event about a Pod.
const eventBytes = 8 << 10

// expectEvent reads the next event, which must be of a type and hold a text.
func (c *client) expectEvent(events *bufio.Reader, eventType, text string) error {
	event, err := c.encoding.nextEvent(events)
	if err != nil {
		return fmt.Errorf("wait for %s with %s: %w", eventType, text, err)
	}
	if !bytes.Contains(event, []byte(eventType)) || !bytes.Contains(event, []byte(text)) {
		return fmt.Errorf("want %s with %s, got %.400q", eventType, text, event)
	}
	return nil
}
