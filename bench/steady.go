package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"
)

const (
	// A sync has stalled if it takes stallTime longer than a few of the quickest.
	stallTime = 20 * time.Millisecond
	// steadyLimit is how long a disk may take to become steady.
	steadyLimit = time.Minute
)

// awaitDisk waits until the disk has synced without a stall for a rest and a half. The end of a large server leaves the
// system work to do, which would be counted against the next: a virtual machine hands the freed memory back to its host
// over some ten seconds, and its disk stands still for each part.
func (o *options) awaitDisk(ctx context.Context, progress io.Writer) error {
	file, err := os.CreateTemp(o.dir, "steady")
	if err != nil {
		return err
	}
	steady, err := awaitSteady(ctx, o.rest*3/2, func() error {
		_, err := file.WriteAt([]byte{0}, 0)
		return errors.Join(err, file.Sync())
	})
	if !steady && err == nil {
		fmt.Fprintf(progress, "the disk still stalls after %v, so latencies are partly its own\n", steadyLimit)
	}
	return errors.Join(err, file.Close(), os.Remove(file.Name()))
}

// awaitSteady repeats sync until none has stalled for a time, and reports whether that came within the limit.
func awaitSteady(ctx context.Context, length time.Duration, sync func() error) (steady bool, err error) {
	began, quickest := time.Now(), time.Duration(math.MaxInt64)
	for stalled := began; time.Since(stalled) < length; time.Sleep(stallTime / 2) {
		before := time.Now()
		if err := errors.Join(ctx.Err(), sync()); err != nil || time.Since(began) > steadyLimit+length {
			return false, err
		}
		took := time.Since(before)
		if quickest = min(quickest, took); took > stallTime+4*quickest {
			stalled = time.Now()
		}
	}
	return true, nil
}
