package pods

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/agent/lifecycle"
	"github.com/keelson-io/keelson/internal/atomicfile"
)

const (
	recordFormat = 1
	recordFile   = "pod.json"
)

// record is what is stored of a Pod.
type record struct {
	Format int              `json:"format"`
	Pod    *corev1.Pod      `json:"pod"`
	State  *lifecycle.State `json:"state"`
	// Gone is set once the Pod no longer exists where it came from.
	Gone bool `json:"gone,omitzero"`
	// Reports are those that have not been delivered, the oldest first.
	Reports []*report `json:"reports,omitempty"`
}

// folderOf is the UID itself, unless that is of an unusual form.
func folderOf(uid types.UID) string {
	return strings.ReplaceAll(url.QueryEscape(string(uid)), ".", "%2E")
}

// save writes the record if it has changed.
func (w *worker) save() error {
	if w.dir == "" {
		return nil
	}
	w.Format = recordFormat
	data, err := json.Marshal(w.record)
	digest := sha256.Sum256(data)
	if err != nil || digest == w.saved {
		return err
	}
	if err = os.MkdirAll(w.dir, 0o700); err == nil {
		err = atomicfile.Write(filepath.Join(w.dir, recordFile), data)
	}
	if err != nil {
		w.warn("cannot store a Pod's state", err)
		return fmt.Errorf("store the Pod's state: %w", err)
	}
	w.saved = digest
	return nil
}

// load returns the records in a folder, the oldest first.
func load(dir string) (records []record, err error) {
	if dir == "" {
		return nil, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name(), recordFile)
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) || !entry.IsDir() {
			// Nothing is started before its record is stored, and the record is not removed while anything runs.
			if err := os.RemoveAll(filepath.Dir(path)); err != nil {
				return nil, err
			}
			continue
		} else if err != nil {
			return nil, err
		}
		var r record
		switch err := json.Unmarshal(data, &r); {
		case r.Format > recordFormat:
			return nil, fmt.Errorf("%s is in format %d, and this agent reads up to %d; use a newer one", path, r.Format, recordFormat)
		case err != nil || r.Pod == nil || r.State == nil:
			return nil, fmt.Errorf("%s is damaged; delete its folder, and with it the logs and volumes of that Pod", path)
		}
		records = append(records, r)
	}
	slices.SortFunc(records, func(a, b record) int { return a.State.Accepted.Compare(b.State.Accepted) })
	return records, nil
}
