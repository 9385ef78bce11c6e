package main

import (
	"testing"
	"time"

	"github.com/keelson-io/keelson"
)

func TestRetentionIsReadAsPeopleWriteIt(t *testing.T) {
	for text, want := range map[string]keelson.Retention{
		"pods=30d":          {Age: 30 * 24 * time.Hour},
		"pods=1d12h, 500Mi": {Age: 36 * time.Hour, Bytes: 500 << 20},
		"pods=,2G":          {Bytes: 2e9},
		"pods=0,0":          {Age: 1, Bytes: 1},
	} {
		if name, got, err := parseHistoryFor(text); name != "pods" || got != want || err != nil {
			t.Errorf("%s: got %q, %+v, %v", text, name, got, err)
		}
	}
	for _, text := range []string{
		"", "pods", "pods=", "=1h", "pods=7", "pods=-1h", "pods=1.5d", "pods=999999d", "pods=1h,500m", "pods=1h,-1", "pods=1h,1GB",
	} {
		if _, got, err := parseHistoryFor(text); err == nil {
			t.Errorf("%q was taken for %+v", text, got)
		}
	}
}

func FuzzHistoryFor(f *testing.F) {
	f.Add("pods=1d12h,500Mi")
	f.Fuzz(func(t *testing.T, text string) {
		if _, got, err := parseHistoryFor(text); err == nil && (got.Age < 0 || got.Bytes < 0 || got == keelson.Retention{}) {
			t.Errorf("%q gives %+v", text, got)
		}
	})
}
