package cri

import (
	"strings"
	"testing"
)

func TestALoginGoesOnlyToItsOwnRegistry(t *testing.T) {
	files := [][]byte{[]byte("not JSON"), []byte(`{"auths": {
		"https://index.docker.io/v1/": {"auth": "aHViOnB3"},
		"registry.example": {"username": "all"}, "registry.example/team": {"username": "team"}, "localhost:5000": {"username": "local"}}}`)}
	for image, want := range map[string]string{
		"nginx": "hub", "ann/app:1": "hub", "docker.io/library/nginx@sha256:00": "hub", "registry.example": "hub",
		"registry.example/app": "all", "registry.example/team/app:1": "team all", "registry.example/teamster": "all",
		"localhost:5000/app:1": "local", "localhost:50001/app": "", "registry.example.evil/app": "", "evil.example/registry.example/app": "",
	} {
		var got []string
		for _, login := range loginsFor(image, files) {
			got = append(got, login.GetUsername())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s gets the logins %q, want %q", image, got, want)
		}
	}
}
