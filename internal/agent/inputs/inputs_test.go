package inputs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

func TestVariablesExpandOnceAndOnlyIfDefined(t *testing.T) {
	env := environment{"A": "1", "B": "$(A)", "EMPTY": ""}
	for text, want := range map[string]string{
		"$(A)$(A)": "11", "$(B)": "$(A)", "$(C)": "$(C)", "$$(A)": "$(A)", "$$$(A)": "$1", "$A $": "$A $", "$(A": "$(A",
		"$()": "$()", "$($(A))": "$($(A))", "<$(EMPTY)>": "<>", "$$": "$",
	} {
		if got, err := env.expand(text); got != want || err != nil {
			t.Errorf("%q became %q (%v), want %q", text, got, err, want)
		}
	}
	env["BIG"] = strings.Repeat("x", maxExpandedBytes/2+1)
	if _, err := env.expand("$(BIG)$(BIG)"); err == nil {
		t.Error("a text may grow without bound")
	}
}

func FuzzDoubledDollarsExpandToTheTextItself(f *testing.F) {
	f.Add("$(A) $$( )$")
	f.Fuzz(func(t *testing.T, text string) {
		env := environment{"A": "1"}
		_, _ = env.expand(text)
		if got, err := env.expand(strings.ReplaceAll(text, "$", "$$")); got != text && err == nil {
			t.Errorf("%q became %q", text, got)
		}
	})
}

// source counts its answers, which all have that count in them.
type source struct {
	answers int
	down    bool
}

func (s *source) answer() (string, error) {
	if s.down {
		return "", errors.New("no route")
	}
	s.answers++
	return fmt.Sprint(s.answers), nil
}

func (s *source) Data(context.Context, string, string, string) (map[string][]byte, error) {
	text, err := s.answer()
	return map[string][]byte{"key": []byte(text)}, err
}

func (s *source) Token(context.Context, *corev1.Pod, *corev1.ServiceAccountTokenProjection) (string, time.Time, error) {
	text, err := s.answer()
	return text, time.Now().Add(time.Hour), err
}

func (*source) Services(context.Context, string) ([]corev1.Service, error) { return nil, nil }

func podWith(source corev1.VolumeProjection, mount corev1.VolumeMount) *corev1.Pod {
	mount.Name, mount.MountPath = "v", "/v"
	return &corev1.Pod{Spec: corev1.PodSpec{
		Containers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{mount}, Env: []corev1.EnvVar{{Name: "UP", Value: "../../.."}}}},
		Volumes: []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{
			Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{source}},
		}}},
	}}
}

func TestATokenIsRenewedInTimeAndOutlastsAnOutageAndARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, dir := &source{}, t.TempDir()
		pod := podWith(corev1.VolumeProjection{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}}, corev1.VolumeMount{})
		for i, step := range []struct {
			after time.Duration
			down  bool
			want  string
		}{{0, false, "1"}, {47 * time.Minute, false, "1"}, {2 * time.Minute, false, "2"}, {time.Hour, true, "2"}, {0, false, "3"}} {
			time.Sleep(step.after)
			server.down = step.down
			err := NewStore(&Node{Source: server}, dir).Refresh(t.Context(), pod)
			if got, _ := os.ReadFile(filepath.Join(dir, "volumes", "v", "token")); string(got) != step.want || err != nil {
				t.Errorf("step %d: the token is %q (%v), want %q", i, got, err, step.want)
			}
		}
	})
}

func TestNoPathLeadsOutOfAVolume(t *testing.T) {
	item := func(path string) corev1.VolumeProjection {
		return corev1.VolumeProjection{Secret: &corev1.SecretProjection{Items: []corev1.KeyToPath{{Key: "key", Path: path}}}}
	}
	store := NewStore(&Node{Source: &source{}}, t.TempDir())
	for _, path := range []string{"../out", "/out", "a/../../out", "..data/x"} {
		if err := store.Refresh(t.Context(), podWith(item(path), corev1.VolumeMount{})); err == nil {
			t.Errorf("a file was written at %q", path)
		}
	}
	for sub, good := range map[string]bool{"file": true, "$(UP)": false, "$(UP)/inputs.json": false, "absent": false} {
		pod := podWith(item("file"), corev1.VolumeMount{SubPathExpr: sub})
		err := errors.Join(store.Refresh(t.Context(), pod), store.Complete(t.Context(), pod, &engine.Spec{Container: &pod.Spec.Containers[0]}))
		if (err == nil) != good {
			t.Errorf("the subPath %q gave %v", sub, err)
		}
	}
}
