package httpapi

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"testing"
)

func TestPartsThatAreCompressedApartMakeOneStream(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 30 {
		var z zipper
		var packed, want []byte
		for left := random.IntN(4); left >= 0; left-- {
			var part []byte
			for range []int{0, 1, 100, 20_000}[random.IntN(4)] {
				part = fmt.Append(part, random.IntN(1000), ",")
			}
			packed, want = z.append(packed, part, left == 0), append(want, part...)
		}
		reader, err := gzip.NewReader(bytes.NewReader(packed))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(reader); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %d of %d bytes, and %v", len(got), len(want), err)
		}
	}
}

func BenchmarkCompressingPods(b *testing.B) {
	pod, err := os.ReadFile("../transcode/testdata/pod.json")
	if err != nil {
		b.Fatal(err)
	}
	var part, packed []byte
	for len(part) < spillBytes {
		part = append(part, bytes.ReplaceAll(pod, []byte("0000042"), fmt.Appendf(nil, "%07x", rand.Uint32()))...)
	}
	standard, _ := gzip.NewWriterLevel(io.Discard, gzip.BestSpeed)
	for name, compress := range map[string]func(){
		"zipper":        func() { packed = new(zipper).append(packed[:0], part, false) },
		"compress/gzip": func() { _, _ = standard.Write(part) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(part)))
			for b.Loop() {
				compress()
			}
		})
	}
}
