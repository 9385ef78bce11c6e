package cri

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

const pullTimeout = time.Hour

// image returns a container's, and pulls it as its policy says.
func (r *runtime) image(ctx context.Context, spec engine.Spec, sandbox *api.PodSandboxConfig) (*api.Image, error) {
	name, policy := &api.ImageSpec{Image: spec.Container.Image}, spec.Container.ImagePullPolicy
	present, err := r.images.ImageStatus(ctx, &api.ImageStatusRequest{Image: name})
	switch {
	case err != nil:
		return nil, &engine.Failure{Reason: "ImageInspectError", Err: err}
	case present.GetImage() != nil && policy != corev1.PullAlways:
		return present.GetImage(), nil
	case policy == corev1.PullNever:
		return nil, &engine.Failure{Reason: "ErrImageNeverPull", Err: fmt.Errorf("the node lacks the image %q, and may not pull it", name.GetImage())}
	}
	pulling, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	var failed error
	for _, login := range append(loginsFor(name.GetImage(), spec.Logins), nil) {
		pulled, err := r.images.PullImage(pulling, &api.PullImageRequest{Image: name, Auth: login, SandboxConfig: sandbox})
		if err == nil {
			present, err = r.images.ImageStatus(ctx, &api.ImageStatusRequest{Image: &api.ImageSpec{Image: pulled.GetImageRef()}})
			return present.GetImage(), err
		}
		failed = cmp.Or(failed, err)
	}
	return nil, &engine.Failure{Reason: "ErrImagePull", Err: failed}
}

// loginsFor returns those that are for an image's registry, in each file the most specific first. No other is sent to it.
func loginsFor(image string, files [][]byte) (logins []*api.AuthConfig) {
	repository := qualified(image)
	for _, text := range files {
		var file struct {
			Auths map[string]struct{ Username, Password, Auth, IdentityToken string }
		}
		_ = json.Unmarshal(text, &file)
		for _, key := range slices.Backward(slices.Sorted(maps.Keys(file.Auths))) {
			if entry := file.Auths[key]; strings.HasPrefix(repository+"/", scopeOf(key)+"/") {
				login := &api.AuthConfig{Username: entry.Username, Password: entry.Password, IdentityToken: entry.IdentityToken}
				if pair, err := base64.StdEncoding.DecodeString(entry.Auth); err == nil && len(pair) > 0 {
					login.Username, login.Password, _ = strings.Cut(string(pair), ":")
				}
				logins = append(logins, login)
			}
		}
	}
	return logins
}

// qualified returns an image's name with its registry, and without its tag and digest.
func qualified(image string) string {
	name, _, _ := strings.Cut(image, "@")
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		name = name[:colon]
	}
	if first, _, nested := strings.Cut(name, "/"); !nested || !strings.ContainsAny(first, ".:") && first != "localhost" {
		return "docker.io/" + name
	}
	return scopeOf(name)
}

// scopeOf returns the registry, and perhaps the path in it, that a key of a Docker configuration stands for.
func scopeOf(key string) string {
	if _, rest, isURL := strings.Cut(key, "://"); isURL {
		key = strings.TrimSuffix(strings.TrimSuffix(strings.TrimSuffix(rest, "/"), "/v1"), "/v2")
	}
	if key = strings.TrimSuffix(key, "/"); strings.HasPrefix(key+"/", "index.docker.io/") {
		return strings.TrimPrefix(key, "index.")
	}
	return key
}
