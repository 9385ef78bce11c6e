// Package inputs gives containers their environment and their files: ConfigMaps, Secrets, the downward API and
// service account tokens. It keeps what it has fetched, so that a container can restart while the node is cut off.
//
// It writes as root, and therefore only in folders that no container can write to. It never looks into an emptyDir.
package inputs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/atomicfile"
)

const (
	keptFormat = 1
	// fetchTimeout is how long to wait for something that has never been fetched, and refetchTimeout for a newer copy.
	fetchTimeout, refetchTimeout = 30 * time.Second, 2 * time.Second

	// ConfigMaps and Secrets are the resources that a Source has data of.
	ConfigMaps, Secrets = "configmaps", "secrets"
)

// Source is where inputs come from. What does not exist is an API status NotFound.
type Source interface {
	// Data returns the entries of a ConfigMap or a Secret.
	Data(ctx context.Context, resource, namespace, name string) (map[string][]byte, error)
	// Token returns a service account token that is bound to a Pod.
	Token(ctx context.Context, pod *corev1.Pod, asked *corev1.ServiceAccountTokenProjection) (token string, expires time.Time, err error)
	// Services returns those of a namespace.
	Services(ctx context.Context, namespace string) ([]corev1.Service, error)
}

// Node is what all Pods of a node have in common.
type Node struct {
	Source      Source
	Address     string
	Allocatable corev1.ResourceList
	// ServerHost and ServerPort are where Pods reach the API, if there is one.
	ServerHost, ServerPort string
	// Owner, if set, is the user as whom every container runs, and who therefore owns the files.
	Owner *Owner
}

// Owner is a user and a group.
type Owner struct{ UID, GID int }

// Store has the inputs of one Pod. It is safe for concurrent use.
type Store struct {
	node *Node
	dir  string

	mu   sync.Mutex
	kept *kept
	// cutOff is set for the rest of one call once the source has failed, so that the call waits only once.
	cutOff, unsaved bool
}

// kept is the content of inputs.json.
type kept struct {
	Format  int              `json:"format"`
	Entries map[string]entry `json:"entries"`
}

type entry struct {
	Data    map[string][]byte `json:"data,omitempty"`
	Missing bool              `json:"missing,omitzero"`
	// Good is until when there is no need to ask again.
	Good time.Time `json:"good,omitzero"`
}

// NewStore returns the store in a Pod's folder.
func NewStore(node *Node, dir string) *Store { return &Store{node: node, dir: dir} }

// use runs one call, and saves what that has fetched.
func (s *Store) use(work func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	path := filepath.Join(s.dir, "inputs.json")
	if s.kept == nil {
		k := &kept{Format: keptFormat, Entries: map[string]entry{}}
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, k)
		}
		if k.Format > keptFormat {
			return fmt.Errorf("%s is in format %d, and this agent reads up to %d; use a newer one", path, k.Format, keptFormat)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("read %s: %w", path, err)
		}
		s.kept = k
	}
	s.cutOff = false
	err := work()
	if s.unsaved {
		data, _ := json.Marshal(s.kept)
		saveErr := atomicfile.Write(path, data)
		s.unsaved, err = saveErr != nil, errors.Join(err, saveErr)
	}
	return err
}

// fetch returns the source's answer, or else the last one that it gave.
func (s *Store) fetch(ctx context.Context, key string, ask func(context.Context) (entry, error)) (entry, error) {
	old, known := s.kept.Entries[key]
	if known && (s.cutOff || time.Now().Before(old.Good)) {
		return old, nil
	}
	limit := fetchTimeout
	if known {
		limit = refetchTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	fresh, err := ask(ctx)
	if err != nil && known {
		s.cutOff = true
		return old, nil
	}
	if err == nil && (!known || !reflect.DeepEqual(fresh, old)) {
		s.kept.Entries[key], s.unsaved = fresh, true
	}
	return fresh, err
}

// data returns the entries of a ConfigMap or a Secret. One that is optional may be missing, and then has none.
func (s *Store) data(ctx context.Context, pod *corev1.Pod, resource, name string, optional *bool) (map[string][]byte, error) {
	e, err := s.fetch(ctx, resource+"/"+name, func(ctx context.Context) (entry, error) {
		data, err := s.node.Source.Data(ctx, resource, pod.Namespace, name)
		if apierrors.IsNotFound(err) {
			return entry{Missing: true}, nil
		}
		return entry{Data: data}, err
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("read %s: %w", describe(resource, name), err)
	case e.Missing && !isSet(optional):
		return nil, fmt.Errorf("%s not found; create it, or mark it optional", describe(resource, name))
	}
	return e.Data, nil
}

func describe(resource, name string) string {
	return fmt.Sprintf("%s %q", resource[:len(resource)-1], name)
}

func noSuchKey(resource, name, key string) error {
	return fmt.Errorf("%s has no key %q; add it, or mark it optional", describe(resource, name), key)
}

func isSet(flag *bool) bool { return flag != nil && *flag }

// token returns one that has at least a fifth of its life left, if the source can be reached.
func (s *Store) token(ctx context.Context, pod *corev1.Pod, key string, asked *corev1.ServiceAccountTokenProjection) ([]byte, error) {
	e, err := s.fetch(ctx, "tokens/"+key, func(ctx context.Context) (entry, error) {
		token, expires, err := s.node.Source.Token(ctx, pod, asked)
		life := min(time.Until(expires)/5*4, 24*time.Hour)
		return entry{Data: map[string][]byte{"token": []byte(token)}, Good: time.Now().Add(life)}, err
	})
	if err != nil {
		return nil, fmt.Errorf("get a token of the service account %q: %w", pod.Spec.ServiceAccountName, err)
	}
	return e.Data["token"], nil
}

// Entries returns the two halves of a ConfigMap, or of a Secret as people write it, as one.
func Entries(binary map[string][]byte, text map[string]string) map[string][]byte {
	entries := map[string][]byte{}
	maps.Copy(entries, binary)
	for key, value := range text {
		entries[key] = []byte(value)
	}
	return entries
}
