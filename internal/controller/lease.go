package controller

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	leases    = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
	leaseName = "keelson-controllers"
	leasePath = leases + "/" + leaseName

	// Others take a Lease that they have seen unchanged for leaseDuration. Its holder stops well before, if
	// it could not renew it for leadTime. No two clocks are ever compared.
	leaseDuration = 15 * time.Second
	leadTime      = 10 * time.Second
	renewPeriod   = 3 * time.Second
	// releaseTimeout bounds what a store that is away adds to the time to stop.
	releaseTimeout = time.Second
)

var errLeaseLost = errors.New("the Lease no longer names this replica")

// election is one replica's part in choosing who runs the controllers.
type election struct {
	client   *Client
	logger   *slog.Logger
	identity string
	changed  chan struct{}

	// seen is the Lease's last known version, and seenAt when it was first seen.
	seen   string
	seenAt time.Time
}

// Lead calls work whenever this replica holds the Lease, with a context that ends when it no longer does.
// It returns after ctx has ended, work has returned and the Lease is released.
func Lead(ctx context.Context, server http.Handler, logger *slog.Logger, identity string, work func(context.Context)) {
	e := &election{client: &Client{server: server}, logger: logger, identity: identity, changed: make(chan struct{}, 1)}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { e.watch(ctx) })
	defer e.release(ctx)

	var failed failures
	for ctx.Err() == nil {
		began := time.Now()
		wait, err := e.acquire(ctx)
		if err != nil {
			sleep(ctx, min(failed.add(ctx, logger, "acquire the controllers' Lease", err), renewPeriod), nil)
			continue
		}
		failed = 0
		if wait > 0 {
			sleep(ctx, wait, e.changed)
		} else if err := e.lead(ctx, began, work); ctx.Err() == nil {
			logger.Warn("this replica has stopped running the controllers", "cause", err)
		}
	}
}

// watch lets a replica that stands by take over the moment that the Lease is released.
func (e *election) watch(ctx context.Context) {
	s := &stream{path: leases, selector: "metadata.name=" + leaseName, observe: func(*Event) { notify(e.changed) }}
	for ctx.Err() == nil {
		_ = s.watch(ctx, e.client) // Without the watch a takeover is only slower.
		sleep(ctx, renewPeriod, nil)
	}
}

// acquire takes the Lease, or returns how long it still belongs to another.
func (e *election) acquire(ctx context.Context) (wait time.Duration, err error) {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: leaseName}}
	if err := e.client.Get(ctx, leasePath, lease); IgnoreNotFound(err) != nil {
		return 0, err
	}
	if lease.ResourceVersion != e.seen {
		e.seen, e.seenAt = lease.ResourceVersion, time.Now()
	}
	spec, now := &lease.Spec, metav1.NowMicro()
	if holder := ptr.Deref(spec.HolderIdentity, ""); holder != "" && holder != e.identity {
		if wait = time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0))*time.Second - time.Since(e.seenAt); wait > 0 {
			return wait, nil
		}
	}
	spec.HolderIdentity, spec.LeaseDurationSeconds = &e.identity, new(int32(leaseDuration.Seconds()))
	spec.AcquireTime, spec.RenewTime = &now, &now
	spec.LeaseTransitions = new(ptr.Deref(spec.LeaseTransitions, -1) + 1)
	if lease.ResourceVersion == "" {
		return 0, e.client.Create(ctx, leases, lease)
	}
	return 0, e.client.Update(ctx, leasePath, lease)
}

// lead runs work for one term, and returns why that ended.
func (e *election) lead(ctx context.Context, acquired time.Time, work func(context.Context)) error {
	term, end := context.WithCancelCause(ctx)
	var working sync.WaitGroup
	defer working.Wait()
	defer end(nil)
	expiry := time.AfterFunc(leadTime-time.Since(acquired), func() { end(errors.New("the Lease could not be renewed in time")) })
	defer expiry.Stop()
	working.Go(func() { work(term) })

	for sleep(term, renewPeriod, nil); term.Err() == nil; sleep(term, renewPeriod, nil) {
		began := time.Now()
		err := e.amend(term, func(spec *coordinationv1.LeaseSpec) { spec.RenewTime = new(metav1.NewMicroTime(began)) })
		if err == nil {
			expiry.Reset(leadTime - time.Since(began))
		} else if errors.Is(err, errLeaseLost) || apierrors.IsNotFound(err) {
			return err
		}
	}
	return context.Cause(term)
}

func (e *election) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	// If this fails, the Lease runs out.
	_ = e.amend(ctx, func(spec *coordinationv1.LeaseSpec) { spec.HolderIdentity = nil })
}

// amend changes the Lease if this replica holds it.
func (e *election) amend(ctx context.Context, change func(*coordinationv1.LeaseSpec)) error {
	var lease coordinationv1.Lease
	if err := e.client.Get(ctx, leasePath, &lease); err != nil {
		return err
	}
	if ptr.Deref(lease.Spec.HolderIdentity, "") != e.identity {
		return errLeaseLost
	}
	change(&lease.Spec)
	return e.client.Update(ctx, leasePath, &lease)
}
