package rest

import (
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/guard/flow"
	"github.com/keelson-io/keelson/internal/state"
)

// A list of the past is read whole, and unlike a live one it shares no memory with the view. Its size is known only
// afterwards. So few are read at once, and none while those in memory have reached a limit.
const (
	mostPastReads = 2
	mostPastBytes = 128 << 20
	mostPastKept  = 64
	// objectOverhead is about what an object takes in such a list besides its content.
	objectOverhead = 512

	// pastListWait is how long a request waits for room, and pastListLife how long a list waits for its next page.
	pastListWait = 20 * time.Second
	pastListLife = time.Minute
	// longestHold is more than any answer may take. It is for a caller in this process, whose context outlasts its request.
	longestHold = 3 * time.Minute
)

// recollection names a list of the past. No list outlasts a purge.
type recollection struct {
	state.Recollection
	purges int64
}

// pastList is in memory for as long as a request holds it or it is kept for a further page.
type pastList struct {
	*state.Recalled
	asked recollection
	bytes int64

	// These are guarded by pastLists.mu. expiry is set while the list is kept.
	holders int
	expiry  *time.Timer
}

// pastLists bounds the memory of such lists. The zero value is ready, and an idle one has no timer.
type pastLists struct {
	mu    sync.Mutex
	reads int
	bytes int64
	kept  []*pastList // oldest first
	// eased, if anyone waits, is closed when there may be room.
	eased chan struct{}
}

// read calls recall once there is room, and holds its list until ctx ends. The ticket may be nil.
func (ls *pastLists) read(
	ctx context.Context, ticket *flow.Ticket, asked recollection, recall func() (*state.Recalled, error),
) (*pastList, error) {
	if err := ls.await(ctx, ticket); err != nil {
		return nil, err
	}
	defer ls.change(func() { ls.reads-- })
	recalled, err := recall()
	if err != nil {
		return nil, err
	}
	l := &pastList{Recalled: recalled, asked: asked, bytes: objectOverhead * int64(1+len(recalled.Purged))}
	for obj := range recalled.From("", "") {
		l.bytes += objectOverhead + int64(obj.Size())
	}
	ls.change(func() {
		ls.bytes += l.bytes
		ls.hold(ctx, l)
	})
	return l, nil
}

func (ls *pastLists) await(ctx context.Context, ticket *flow.Ticket) error {
	eased := ls.begin()
	if eased == nil {
		return nil
	}
	ticket.Pause()
	defer ticket.Resume()
	for patience := time.After(pastListWait); eased != nil; eased = ls.begin() {
		select {
		case <-eased:
		case <-patience:
			return apierrors.NewTooManyRequests("other lists of the past take all the memory that there is for them; try again", 1)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// begin counts a read, or else returns what to wait for. Lists that no request holds make way.
func (ls *pastLists) begin() (eased <-chan struct{}) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.reads < mostPastReads {
		for ls.bytes >= mostPastBytes {
			idle := slices.IndexFunc(ls.kept, func(l *pastList) bool { return l.holders == 0 })
			if idle < 0 {
				break
			}
			ls.forget(ls.kept[idle])
		}
		if ls.bytes < mostPastBytes {
			ls.reads++
			return nil
		}
	}
	if ls.eased == nil {
		ls.eased = make(chan struct{})
	}
	return ls.eased
}

// again returns a list that has been kept and holds it until ctx ends, or returns nil.
func (ls *pastLists) again(ctx context.Context, asked recollection) *pastList {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.find(asked)
	if l != nil {
		ls.hold(ctx, l)
	}
	return l
}

// keep lets again find a list for a while, unless it has been let go already.
func (ls *pastLists) keep(l *pastList) {
	ls.change(func() {
		if l.holders == 0 {
			return
		}
		if earlier := ls.find(l.asked); earlier != nil {
			ls.forget(earlier)
		} else if len(ls.kept) == mostPastKept {
			ls.forget(ls.kept[0])
		}
		ls.kept = append(ls.kept, l)
		l.expiry = time.AfterFunc(pastListLife, func() { ls.change(func() { ls.forget(l) }) })
	})
}

// change runs edit under the lock, which the functions below need, and wakes those who wait.
func (ls *pastLists) change(edit func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if edit(); ls.eased != nil {
		close(ls.eased)
		ls.eased = nil
	}
}

func (ls *pastLists) find(asked recollection) *pastList {
	if i := slices.IndexFunc(ls.kept, func(l *pastList) bool { return l.asked == asked }); i >= 0 {
		return ls.kept[i]
	}
	return nil
}

func (ls *pastLists) hold(ctx context.Context, l *pastList) {
	l.holders++
	ctx, cancel := context.WithTimeout(ctx, longestHold)
	context.AfterFunc(ctx, func() {
		cancel()
		ls.change(func() {
			if l.holders--; l.holders == 0 && l.expiry == nil {
				ls.bytes -= l.bytes
			}
		})
	})
}

func (ls *pastLists) forget(l *pastList) {
	if l.expiry == nil {
		return
	}
	l.expiry.Stop()
	l.expiry, ls.kept = nil, slices.DeleteFunc(ls.kept, func(other *pastList) bool { return other == l })
	if l.holders == 0 {
		ls.bytes -= l.bytes
	}
}
