package differential

import (
	"compress/gzip"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"sync"
)

// cache remembers a server's answers, and starts the server only for a question that is new.
type cache struct {
	// file is empty if the answers are not kept.
	file  string
	start func() (*server, error)

	mu      sync.Mutex
	answers map[questionID]answer
	grown   bool
}

func openCache(file string, start func() (*server, error)) (*cache, error) {
	c := &cache{file: file, start: start, answers: map[questionID]answer{}}
	return c, c.load()
}

func (c *cache) ask(ctx context.Context, q question) (answer, error) {
	id := q.id()
	c.mu.Lock()
	a, known := c.answers[id]
	c.mu.Unlock()
	if known {
		return a, nil
	}
	s, err := c.start()
	if err != nil {
		return answer{}, err
	}
	if a, err = s.ask(ctx, q); err != nil {
		return answer{}, err
	}
	if a.Code == http.StatusTooManyRequests || a.Code > http.StatusInternalServerError {
		return answer{}, fmt.Errorf("the reference is overloaded; run again: %d %s", a.Code, a.Body)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers[id], c.grown = a, true
	return a, nil
}

// load adds the answers in the file.
func (c *cache) load() error {
	file, err := os.Open(c.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	var answers map[questionID]answer
	unpacked, err := gzip.NewReader(file)
	if err == nil {
		err = gob.NewDecoder(unpacked).Decode(&answers)
	}
	if err != nil {
		return fmt.Errorf("read the cache: %w; remove %s", err, c.file)
	}
	maps.Copy(c.answers, answers)
	return nil
}

// save replaces the file in one step, keeping what other runs have added to it meanwhile.
func (c *cache) save() error {
	if c.file == "" || !c.grown {
		return nil
	}
	if err := errors.Join(c.load(), os.MkdirAll(filepath.Dir(c.file), 0o755)); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(c.file), "unfinished-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	packed := gzip.NewWriter(file)
	if err := errors.Join(gob.NewEncoder(packed).Encode(c.answers), packed.Close(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), c.file)
}
