package balance

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/keelson-io/keelson/internal/atomicfile"
)

const (
	savedFormat   = 1
	maxSavedBytes = 1 << 20
)

// saved is the content of Options.SaveTo.
type saved struct {
	Format int `json:"format"`
	// Learnt holds IP:PORT addresses, under "service" or the given HOST:PORT that DNS resolved to them.
	Learnt map[string][]string `json:"learnt"`
}

// recall takes up what an earlier run has learnt.
func (b *Balancer) recall() error {
	path := b.options.SaveTo
	if path == "" {
		return nil
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("read the saved endpoints: %w", err)
	}
	defer file.Close()
	var list saved
	switch err := json.NewDecoder(io.LimitReader(file, maxSavedBytes)).Decode(&list); {
	case errors.Is(err, io.EOF):
		return nil
	case list.Format > savedFormat:
		return fmt.Errorf("%s is in format %d, and this program reads up to %d; use a newer program, or delete the file",
			path, list.Format, savedFormat)
	case err != nil || list.Format != savedFormat:
		// It would be overwritten, and may be a file that was named by mistake.
		return fmt.Errorf("%s holds no saved endpoints; delete it, or name another file", path)
	}
	for source, addresses := range list.Learnt {
		wanted := b.options.LookUp
		if source == serviceSource {
			wanted = b.options.Discover
		}
		if addresses, err := checkLearnt(addresses); wanted && err == nil {
			b.pool.setLearnt(source, addresses)
		}
	}
	return nil
}

func (b *Balancer) save() error {
	path := b.options.SaveTo
	if path == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	_, learnt := b.pool.sources()
	data, err := json.Marshal(saved{savedFormat, learnt})
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data)
}
