package seal

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/keelson-io/keelson/internal/state"
)

func readAs(t *testing.T, text string) (fileKeys, error) {
	path := filepath.Join(t.TempDir(), "keys")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return readKeys(path)
}

func TestAKeyFileReadsAlikeHoweverItWasSaved(t *testing.T) {
	want := fileKeys{newSecret(), secret([]byte(strings.Repeat("a", keySize)))}
	clean := base64.StdEncoding.EncodeToString(want[0][:]) + "\n" + testKey('a')
	for _, text := range []string{
		clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), clean + clean,
		strings.TrimSpace(clean), "# keys\n\n  " + strings.ReplaceAll(clean, "\n", "\t# old\n"), strings.ReplaceAll(clean, "=", ""),
		must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
	} {
		if got, err := readAs(t, text); !slices.Equal(got, want) {
			t.Errorf("%q gives %d keys and %v", text, len(got), err)
		}
	}
}

func TestABadKeyFileIsRefusedWithoutBeingQuoted(t *testing.T) {
	var many string
	for name := range rune(maxFileKeys + 1) {
		many += testKey('a' + name)
	}
	for text, want := range map[string]string{
		"# nothing\n":                   "keelson encryption-key",
		"\nmy password\n":               "line 2 is no key",
		testKey('a') + testKey('a')[2:]: "line 2 is no key",
		many:                            "line 17 is past the limit",
	} {
		_, err := readAs(t, text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "password") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAddingAKeyKeepsTheOthers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys")
	first, both := must(AddKey(path, time.Now())), must(AddKey(path, time.Now()))
	if got := must(readKeys(path)).ids(); len(got) != 2 || got[0] != first[0] || !slices.Equal(got, both) {
		t.Errorf("the file has %v, after %v and %v", got, first, both)
	}
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the mode is %v", mode)
	}
	if err := os.WriteFile(path, []byte("other"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := AddKey(path, time.Now()); err == nil || string(must(os.ReadFile(path))) != "other" {
		t.Errorf("on a file of another kind: %v", err)
	}
}

func FuzzParseKeys(f *testing.F) {
	f.Add("# comment\n" + testKey('a'))
	f.Fuzz(func(t *testing.T, text string) {
		if keys, err := parseKeys(text); err == nil && len(keys) > maxFileKeys {
			t.Errorf("%d keys", len(keys))
		}
	})
}

func FuzzOpenKeyring(f *testing.F) {
	file := must(parseKeys(testKey('a')))
	f.Add(must(state.JSONOf(new(must(new(keyring).following(file, []string{"secrets"})).change()))))
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := parseRecord(new(state.Content{JSON: data}.Change(keyringKey()))); err == nil {
			if ring, err := r.open(file, 1); err == nil && len(ring.data) == 0 {
				t.Error("a keyring has no data key")
			}
		}
	})
}
