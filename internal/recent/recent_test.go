package recent

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyTheRootAndWhatIsInUseAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var kept ByWorkspace[int]
		const root, busy, idle = 0, 7, 8
		*kept.Of(root), *kept.Of(busy), *kept.Of(idle) = 1, 2, 3
		for range 6 {
			time.Sleep(period/2 + time.Second)
			kept.Of(busy)
		}
		if got := [...]int{*kept.Of(root), *kept.Of(busy), *kept.Of(idle)}; got != [...]int{1, 2, 0} {
			t.Errorf("got %v", got)
		}
		time.Sleep(3 * period)
		if synctest.Wait(); kept.others.due.Load() {
			t.Error("an empty map has a timer")
		}
	})
}
