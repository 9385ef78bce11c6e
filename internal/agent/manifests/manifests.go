// Package manifests stands in for a server with a folder of files: it has the Pods and their inputs, and takes their
// status into files of its own.
package manifests

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/keelson-io/keelson/internal/agent/pods"
	"github.com/keelson-io/keelson/internal/atomicfile"
)

const readEvery = 2 * time.Second

// Folder is the pods.Sink and the inputs.Source of a node without a server.
type Folder struct {
	dir, statusDir, node string
	logger               *slog.Logger
	// good is the last content without a mistake.
	good atomic.Pointer[content]
}

// Open reads a folder. It fails on a mistake in any of the files.
func Open(dir, statusDir, node string, logger *slog.Logger) (*Folder, error) {
	f := &Folder{dir: dir, statusDir: statusDir, node: node, logger: logger}
	good, err := read(dir, node)
	if err != nil {
		return nil, err
	}
	f.good.Store(good)
	return f, os.MkdirAll(statusDir, 0o700)
}

// Follow keeps a set to what the folder says, until ctx ends. While a file has a mistake, nothing changes.
func (f *Folder) Follow(ctx context.Context, set *pods.Set) {
	for said := ""; ; {
		f.apply(set)
		select {
		case <-time.After(readEvery):
		case <-ctx.Done():
			return
		}
		switch fresh, err := read(f.dir, f.node); {
		case err == nil:
			said = ""
			f.good.Store(fresh)
		case err.Error() != said:
			said = err.Error()
			f.logger.Warn("the manifests have a mistake, and the Pods stay as they are until it is mended", "error", err)
		}
	}
}

// apply replaces each Pod whose manifest has changed with one that has a new UID.
func (f *Folder) apply(set *pods.Set) {
	running := map[string]types.UID{}
	for _, pod := range set.Pods() {
		running[pod.Annotations[digestAnnotation]] = pod.UID
	}
	uids, files := map[types.UID]bool{}, map[string]bool{}
	for _, pod := range f.good.Load().pods {
		uid, runs := running[pod.Annotations[digestAnnotation]]
		if !runs {
			pod, uid = pod.DeepCopy(), uuid.NewUUID()
			pod.UID = uid
			set.Put(pod)
		}
		uids[uid], files[statusFile(pod)] = true, true
	}
	set.Retain(uids)
	entries, _ := os.ReadDir(f.statusDir)
	for _, entry := range entries {
		if name := entry.Name(); filepath.Ext(name) == ".json" && !files[name] {
			_ = os.Remove(filepath.Join(f.statusDir, name))
		}
	}
}

func statusFile(pod *corev1.Pod) string {
	// A file's name has at most 255 bytes, and a Pod's nearly as many.
	return fmt.Sprintf("%s_%.160s.json", pod.Namespace, pod.Name)
}

// Await implements pods.Sink.
func (*Folder) Await(ctx context.Context, failures, _ int) error {
	select {
	case <-time.After(time.Duration(min(failures, 10)) * time.Second):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// SetStatus implements pods.Sink.
func (f *Folder) SetStatus(_ context.Context, pod *corev1.Pod, status *corev1.PodStatus, _ time.Time) (string, error) {
	shown := *pod
	shown.Status = *status
	data, err := json.MarshalIndent(&shown, "", "  ")
	if err != nil {
		return "", err
	}
	about := []any{"pod", pod.Namespace + "/" + pod.Name, "phase", status.Phase}
	for _, c := range status.ContainerStatuses {
		if waiting := c.State.Waiting; waiting != nil && waiting.Message != "" {
			about = append(about, c.Name, waiting.Reason+": "+waiting.Message)
		}
	}
	f.logger.Info("a Pod has changed", about...)
	return "", atomicfile.Write(filepath.Join(f.statusDir, statusFile(pod)), append(data, '\n'))
}

// Stopped implements pods.Sink. No Pod of a folder is ever marked for deletion.
func (*Folder) Stopped(context.Context, *corev1.Pod) error { return nil }

// Data implements inputs.Source.
func (f *Folder) Data(_ context.Context, resource, namespace, name string) (map[string][]byte, error) {
	if data, found := f.good.Load().data[key{resource, namespace, name}]; found {
		return data, nil
	}
	return nil, apierrors.NewNotFound(corev1.Resource(resource), name)
}

// Token implements inputs.Source.
func (*Folder) Token(context.Context, *corev1.Pod, *corev1.ServiceAccountTokenProjection) (string, time.Time, error) {
	return "", time.Time{}, errors.New("the node has no server; remove the serviceAccountToken from the manifest")
}

// Services implements inputs.Source.
func (*Folder) Services(context.Context, string) ([]corev1.Service, error) { return nil, nil }
