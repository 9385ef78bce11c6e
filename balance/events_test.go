package balance

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

func samples() map[string]struct {
	framing framing
	event   []byte
} {
	labels := map[string]string{"a": strings.Repeat("}\n", 5000)}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", ResourceVersion: "42", Labels: labels}}
	event := metav1.WatchEvent{Type: "MODIFIED", Object: runtime.RawExtension{Object: pod}}
	plain, _ := json.Marshal(event)
	indented, _ := json.MarshalIndent(event, "", "  ")
	raw, _ := pod.Marshal()
	envelope, _ := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{Kind: "Pod"}, Raw: raw}).Marshal()
	message, _ := (&metav1.WatchEvent{Type: "MODIFIED", Object: runtime.RawExtension{Raw: append([]byte("k8s\x00"), envelope...)}}).Marshal()
	return map[string]struct {
		framing framing
		event   []byte
	}{
		"JSON":          {jsonLines{}, append(plain, '\n')},
		"indented JSON": {jsonLines{}, append(indented, '\n')},
		"protobuf":      {protobufFrames{}, append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...)},
	}
}

func TestOnlyWholeEventsAreRead(t *testing.T) {
	for name, s := range samples() {
		for _, part := range []int{0, 1, 3, 5, len(s.event) / 2, len(s.event) - 2} {
			from := bufio.NewReader(bytes.NewReader(append(bytes.Clone(s.event), s.event[:part]...)))
			event, err := s.framing.next(from, nil)
			if err != nil || !bytes.Equal(event, s.event) || s.framing.eventType(event) != watch.Modified || s.framing.revision(event) != "42" {
				t.Fatalf("%s: got %.100q, %v", name, event, err)
			}
			want := io.ErrUnexpectedEOF
			if part == 0 {
				want = io.EOF
			}
			if _, err := s.framing.next(from, nil); !errors.Is(err, want) {
				t.Errorf("%s, cut after %d bytes: got %v, want %v", name, part, err, want)
			}
		}
	}
}

func TestAnEndlessEventIsRefused(t *testing.T) {
	for name, s := range samples() {
		endless := bufio.NewReader(bytes.NewReader(bytes.Repeat([]byte("x"), maxEventBytes+5000)))
		if _, err := s.framing.next(endless, nil); !errors.Is(err, errEventTooLarge) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzFraming(f *testing.F) {
	for _, s := range samples() {
		f.Add(s.event)
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		for _, framing := range []framing{jsonLines{}, protobufFrames{}} {
			var passed []byte
			for from := bufio.NewReader(bytes.NewReader(stream)); ; {
				event, err := framing.next(from, nil)
				if err != nil {
					break
				}
				framing.eventType(event)
				framing.revision(event)
				passed = append(passed, event...)
			}
			if !bytes.HasPrefix(append(bytes.Clone(stream), '\n'), passed) {
				t.Errorf("%T made %q of %q", framing, passed, stream)
			}
		}
	})
}
