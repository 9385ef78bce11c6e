package bytesize

import "testing"

func TestAmountsAreReadAndShown(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0", "1023": "1023", "1.5Ki": "1.5Ki", "1M": "976.6Ki", "0.1Gi": "102.4Mi", "1Ei": "1Ei",
		"100m": "", "-1": "", "2Ei": "", "1e999999999": "", "10MB": "", "": "",
	} {
		var f Flag
		if err := f.Set(text); (err != nil) != (want == "") || err == nil && Format(int64(f)) != want {
			t.Errorf("%q: got %s, %v; want %q", text, Format(int64(f)), err, want)
		}
	}
}
