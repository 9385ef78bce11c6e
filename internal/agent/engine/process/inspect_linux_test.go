package process

import "testing"

func FuzzASocketIsNeverOnAllAddresses(f *testing.F) {
	f.Add("00000000:1F90")
	f.Add("00000000000000000000000000000000:1F90")
	f.Add("0100007F")
	f.Fuzz(func(t *testing.T, text string) {
		if address := parseSocket(text); address.Addr().IsUnspecified() {
			t.Errorf("%q gave %s", text, address)
		}
	})
}
