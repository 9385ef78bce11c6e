package rest

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/state"
)

// fullList takes all the room by itself.
func fullList() (*state.Recalled, error) {
	return &state.Recalled{Purged: make([]*state.Object, mostPastBytes/objectOverhead)}, nil
}

func emptyList() (*state.Recalled, error) { return new(state.Recalled), nil }

func TestFewListsOfThePastAreReadAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lists pastLists
		begun, end := make(chan struct{}, 10), make(chan struct{})
		failing := func() (*state.Recalled, error) { //nolint:unparam // The type is that of every read.
			begun <- struct{}{}
			<-end
			return nil, errors.New("the store is away")
		}
		for range cap(begun) {
			go func() { _, _ = lists.read(t.Context(), nil, recollection{}, failing) }()
		}
		if synctest.Wait(); len(begun) != mostPastReads {
			t.Errorf("%d reads run at once", len(begun))
		}
		close(end)
		if synctest.Wait(); len(begun) != cap(begun) || lists.reads != 0 {
			t.Errorf("%d reads have run, and %d still count", len(begun), lists.reads)
		}
	})
}

func TestAListOfThePastWaitsForRoomAndThenIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lists pastLists
		slow, leave := context.WithCancel(t.Context())
		if _, err := lists.read(slow, nil, recollection{}, fullList); err != nil {
			t.Fatal(err)
		}
		if _, err := lists.read(t.Context(), nil, recollection{}, emptyList); !apierrors.IsTooManyRequests(err) {
			t.Errorf("with no room: got %v", err)
		}
		time.AfterFunc(pastListWait/2, leave)
		if _, err := lists.read(t.Context(), nil, recollection{}, emptyList); err != nil {
			t.Errorf("once the slow client has left: %v", err)
		}
		time.Sleep(longestHold)
		if synctest.Wait(); lists.bytes != 0 {
			t.Errorf("a context that does not end still holds %d bytes", lists.bytes)
		}
	})
}

func TestAListIsKeptForItsNextPageUntilItsRoomIsNeededOrItExpires(t *testing.T) {
	for name, loss := range map[string]func(context.Context, *pastLists){
		"room": func(ctx context.Context, lists *pastLists) { _, _ = lists.read(ctx, nil, recollection{}, emptyList) },
		"time": func(context.Context, *pastLists) { time.Sleep(pastListLife) },
	} {
		synctest.Test(t, func(t *testing.T) {
			var lists pastLists
			request := func(work func(context.Context)) {
				ctx, end := context.WithCancel(t.Context())
				work(ctx)
				end()
				synctest.Wait()
			}
			asked := recollection{purges: 1}
			request(func(ctx context.Context) {
				l, _ := lists.read(ctx, nil, asked, fullList)
				lists.keep(l)
			})
			request(func(ctx context.Context) {
				l := lists.again(ctx, asked)
				if l == nil || lists.again(ctx, recollection{purges: 2}) != nil {
					t.Fatalf("%s: want the list under its own name only", name)
				}
				lists.keep(l)
			})
			request(func(ctx context.Context) { loss(ctx, &lists) })
			if lists.again(t.Context(), asked) != nil || lists.bytes != 0 {
				t.Errorf("%s: %d lists are kept, and %d bytes count", name, len(lists.kept), lists.bytes)
			}
		})
	}
}
