package controller

import (
	"context"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	firstRetry   = 5 * time.Millisecond
	longestRetry = 30 * time.Second
	// quietFailures is how many failures in a row are no news. They take about a second.
	quietFailures = 8
)

// failures counts the failures of one task since its last success.
type failures int

// add counts a failure, logs it if the task keeps failing, and returns how long to wait before the next try.
func (f *failures) add(ctx context.Context, logger *slog.Logger, task string, err error) time.Duration {
	if seconds, asked := apierrors.SuggestsClientDelay(err); asked && apierrors.IsServiceUnavailable(err) {
		return min(time.Duration(seconds)*time.Second, longestRetry) / 10 // A workspace is being copied, which is seldom slow.
	}
	*f++
	if *f > quietFailures && ctx.Err() == nil && !apierrors.IsConflict(err) {
		logger.Warn("a controller keeps failing, and will try again", "task", task, "error", err)
	}
	return min(firstRetry<<min(*f-1, 20), longestRetry)
}

// sleep waits until the time is up, ctx ends or wake signals.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wake:
	}
}

// notify leaves a signal in a channel with room for one.
func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
