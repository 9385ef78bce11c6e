package recent

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestFewKeepsTheLastValuesForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var few Few[int, string]
		has := func(key int) bool { _, ok := few.Get(key); return ok }
		for key := range fewValues + 1 {
			few.Put(key, "first")
		}
		if has(0) || !has(1) || !has(fewValues) {
			t.Error("it is not the oldest that has made room")
		}
		time.Sleep(fewLife / 2)
		few.Put(1, "second")
		time.Sleep(fewLife * 3 / 4)
		if value, _ := few.Get(1); value != "second" || has(2) {
			t.Errorf("after the first values' time, got %q and %v", value, has(2))
		}
	})
}
