package render

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

func podList(t testing.TB, count, cacheBytes int) (*catalog.Endpoint, *List) {
	data, err := os.ReadFile("../transcode/testdata/pod.json")
	if err != nil {
		t.Fatal(err)
	}
	pods := make([]*state.Object, count)
	for i := range pods {
		pods[i] = (&state.Object{Name: fmt.Sprint(i), Revision: int64(i + 1)}).With(state.Content{APIVersion: "v1", JSON: bytes.TrimSpace(data)})
	}
	all := kinds.All(kinds.Options{})
	k := all[slices.IndexFunc(all, func(k *kind.Kind) bool { return k.Kind == "Pod" })]
	return &catalog.Endpoint{Kind: k, Body: k, Codec: codec.New(k, state.NewCache(cacheBytes), nil)}, &List{Items: slices.Values(pods)}
}

func listFormats() map[string]Format {
	metadata := metav1.SchemeGroupVersion.WithKind(asMetadataList)
	return map[string]Format{
		"JSON": {}, "protobuf": {Encoding: codec.Protobuf},
		"metadata in JSON": {As: metadata}, "metadata in protobuf": {Encoding: codec.Protobuf, As: metadata},
	}
}

func discard(buffer, _ []byte) ([]byte, error) { return buffer[:0], nil }

func TestAListThatOutgrowsTheCacheTakesNoMemoryForEachObject(t *testing.T) {
	for name, format := range listFormats() {
		const pods = 500
		endpoint, list := podList(t, pods, 64<<10)
		buffer := make([]byte, 0, 16<<10)
		allocations := testing.AllocsPerRun(2, func() {
			if rest, err := (Renderer{Format: format, Endpoint: endpoint}).AppendList(buffer, list, discard); err != nil || cap(rest) > cap(buffer) {
				t.Errorf("%s: the buffer has grown to %d bytes, %v", name, cap(rest), err)
			}
		})
		if allocations > pods/5 {
			t.Errorf("%s: %v allocations for %d Pods", name, allocations, pods)
		}
	}
}

func BenchmarkListOfPods(b *testing.B) {
	formats := listFormats()
	formats["table"] = Format{As: metav1.SchemeGroupVersion.WithKind(asTable)}
	for name, format := range formats {
		b.Run(name, func(b *testing.B) {
			endpoint, list := podList(b, 5000, 32<<20)
			buffer := make([]byte, 0, 16<<10)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := (Renderer{Format: format, Endpoint: endpoint}).AppendList(buffer, list, discard); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
