package seal

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/keelson-io/keelson/internal/atomicfile"
	"github.com/keelson-io/keelson/internal/configfile"
)

const maxFileKeys = 16

// fileKeys are the keys of a key file, in its order.
type fileKeys []secret

func (f fileKeys) find(id string) *secret {
	if i := slices.Index(f.ids(), id); i >= 0 {
		return &f[i]
	}
	return nil
}

func (f fileKeys) ids() []string {
	ids := make([]string, len(f))
	for i := range f {
		ids[i] = f[i].id().String()
	}
	return ids
}

// parseKeys reads one key from each line that has more than a comment. No error quotes the file.
func parseKeys(text string) (keys fileKeys, err error) {
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		key, err := hex.DecodeString(line)
		if err != nil || len(key) != keySize {
			key, err = base64.RawStdEncoding.DecodeString(strings.TrimSuffix(line, "="))
		}
		if err != nil || len(key) != keySize {
			return nil, fmt.Errorf("line %d is no key; a line holds %d random bytes in base64 or hex, or a comment after #", i+1, keySize)
		}
		if !slices.Contains(keys, secret(key)) {
			keys = append(keys, secret(key))
		}
		if len(keys) > maxFileKeys {
			return nil, fmt.Errorf("line %d is past the limit of %d keys; move the oldest elsewhere", i+1, maxFileKeys)
		}
	}
	return keys, nil
}

func readKeys(path string) (keys fileKeys, err error) {
	text, err := configfile.Text(path)
	if err == nil {
		keys, err = parseKeys(string(text))
	}
	const advice = `put the store's key there, or make a first one with "keelson encryption-key FILE"`
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the encryption key file %q does not exist; %s", path, advice)
	case err != nil:
		return nil, fmt.Errorf("read the encryption key file %q: %w", path, err)
	case len(keys) == 0:
		return nil, fmt.Errorf("the encryption key file %q has no key; %s", path, advice)
	}
	return keys, nil
}

// AddKey adds a new key to a key file, which it makes if need be. It returns the ids of the file's
// keys, the new one last. The file changes at once or not at all, and only its owner may read a new one.
func AddKey(path string, now time.Time) ([]string, error) {
	earlier, err := configfile.Text(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the encryption key file %q: %w", path, err)
	}
	text := string(earlier)
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	key := newSecret()
	text += fmt.Sprintf("%s # key %s, made %s\n", base64.StdEncoding.EncodeToString(key[:]), key.id(), now.UTC().Format(time.DateOnly))
	keys, err := parseKeys(text)
	if err == nil {
		err = writeDurably(path, text)
	}
	if err != nil {
		return nil, fmt.Errorf("add a key to %q: %w", path, err)
	}
	return keys.ids(), nil
}

// writeDurably syncs, because a store may come to depend on the key a second later.
func writeDurably(path, text string) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return atomicfile.Fill(path, func(draft *os.File) error {
		_, err := draft.WriteString(text)
		if earlier, statErr := os.Stat(path); statErr == nil {
			err = errors.Join(err, draft.Chmod(earlier.Mode().Perm()), keepOwner(draft, earlier))
		}
		return err
	})
}
