package history

import (
	"testing"
	"time"
)

var moments = map[string]Moment{
	"1234": "1234", "now": Now, "2h": "2030-01-31T06:00:00Z", "1d30m": "2030-01-30T07:30:00Z", "2d ago": "2030-01-29T08:00:00Z",
	"03:10": "2030-01-31T01:10:00Z", "23:10:05": "2030-01-30T21:10:05Z", "2030-01-30": "2030-01-29T22:00:00Z",
	"2030-01-31 03:10": "2030-01-31T01:10:00Z", "2030-01-31t03:10:00.25z": "2030-01-31T03:10:00.25Z",
	"2030-01-31T03:10:00-01:00": "2030-01-31T04:10:00Z",

	"": "", "0": "", "-5": "", "2x": "", "2031-01-01": "", "1960-01-01": "", "99999999999999999999": "", "../api": "",
}

func tenInTheMorning() time.Time {
	return time.Date(2030, 1, 31, 10, 0, 0, 0, time.FixedZone("", 2*60*60))
}

func TestMomentsAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range moments {
		if got, err := ParseMoment(text, tenInTheMorning()); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q and %v, want %q", text, got, err, want)
		}
	}
}

func FuzzAMomentReadsAsItself(f *testing.F) {
	for text := range moments {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if m, err := ParseMoment(text, tenInTheMorning()); err == nil {
			if again, err := ParseMoment(string(m), tenInTheMorning()); again != m {
				t.Errorf("%q is %q, and that is %q: %v", text, m, again, err)
			}
		}
	})
}
