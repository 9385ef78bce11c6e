package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// A slow client reads slowBytes in each slowPeriod. Meanwhile one Pod changes in each slowWritePeriod, so that the
// state that the lists show is not the live one.
const (
	slowBytes       = 16 << 10
	slowPeriod      = 100 * time.Millisecond
	slowWritePeriod = 2 * time.Millisecond
)

func (c *cluster) serveSlowClients(ctx context.Context) error {
	if c.slowClients == 0 {
		return nil
	}
	config, err := c.newAccount(ctx, "slow")
	if err != nil {
		return err
	}
	// Both encodings are set beside the same memory, so that the first does not raise the mark for the second.
	time.Sleep(c.rest)
	before, err := readMemory(c.server.PIDs)
	if err != nil {
		return err
	}
	c.note("Resident memory before the slow clients", "MB", 0, before.resident)
	for _, name := range c.encodings {
		e, _ := newEncoding(name) // The flags have been checked.
		c.peak.Store(0)
		began := time.Now()
		if err := c.listSlowly(ctx, func() (*client, error) { return connect(ctx, config, name, 1) }); err != nil {
			return fmt.Errorf("in %s: %w", e.title, err)
		}
		now, err := readMemory(c.server.PIDs)
		if err != nil {
			return err
		}
		title := fmt.Sprintf("%d slow clients, %s: ", c.slowClients, e.title)
		c.note(title+"peak memory beside that", "times", 2, max(float64(c.peak.Load()), now.resident)/before.resident)
		c.note(title+"until the first has all", "s", 0, time.Since(began).Seconds())
	}
	return nil
}

type dialer func() (*client, error)

// listSlowly has each client list all Pods on a connection of its own. Once all have had their first bytes they go on
// for slowTime. Then the first reads the rest at full speed, and the others hang up when it is done.
func (c *cluster) listSlowly(ctx context.Context, dial dialer) error {
	parts, ctx := errgroup.WithContext(ctx)
	var answered sync.WaitGroup
	answered.Add(c.slowClients)
	hurry, over := make(chan struct{}), make(chan struct{})
	parts.Go(func() error {
		defer close(hurry)
		answered.Wait()
		for end := time.Now().Add(c.slowTime); time.Now().Before(end); time.Sleep(slowWritePeriod) {
			if err := c.reportOnce(ctx, 0); err != nil {
				return err
			}
		}
		return nil
	})
	for i := range c.slowClients {
		parts.Go(func() error {
			if i > 0 {
				return c.listSlowlyOnce(ctx, dial, answered.Done, over, false)
			}
			defer close(over)
			return c.listSlowlyOnce(ctx, dial, answered.Done, hurry, true)
		})
	}
	return parts.Wait()
}

// listSlowlyOnce calls answered once, also if it fails.
func (c *cluster) listSlowlyOnce(ctx context.Context, dial dialer, answered func(), until <-chan struct{}, whole bool) error {
	answered = sync.OnceFunc(answered)
	defer answered()
	own, err := dial()
	if err != nil {
		return err
	}
	defer own.close()
	var body io.ReadCloser
	if err := own.patiently(func() (err error) {
		body, err = own.open(ctx, 0, get("/api/v1/pods"), own.encoding.mediaType)
		return err
	}); err != nil {
		return err
	}
	defer body.Close()
	var read bytes.Buffer
	for more := true; more; {
		_, err := io.CopyN(&read, body, slowBytes)
		if answered(); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		select {
		case <-until:
			more = false
		case <-time.After(slowPeriod):
		}
	}
	want := get("").expecting(serial(0), 1)
	if whole {
		return verify(io.MultiReader(&read, body), make([]byte, 64<<10), want.expecting(serialPrefix, int(c.pods.Load())).expected)
	}
	return verify(&read, make([]byte, 64<<10), want.expected)
}
