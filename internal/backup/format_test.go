package backup_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/backup"
	"github.com/keelson-io/keelson/storage/memory"
	"github.com/keelson-io/keelson/storage/storagetest"
)

const firstLine = "keelson backup format 2\n"

// record builds one as docs/backup.md describes it, with no code of the package.
func record(kind byte, values ...any) []byte {
	var content []byte
	for _, value := range values {
		if text, ok := value.(string); ok {
			content = append(binary.AppendVarint(content, int64(len(text))), text...)
		} else {
			content = binary.AppendVarint(content, int64(value.(int)))
		}
	}
	return append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(content))), content...)
}

func put(name string, revision, recorded int) []byte {
	return record('P', 0, "pods", "default", name, "alice", "create", "", revision, recorded, min(7, recorded), "index", "body")
}

func compressed(records []byte) []byte {
	file := bytes.NewBufferString(firstLine)
	w := gzip.NewWriter(file)
	must(w.Write(records))
	must(0, w.Close())
	return file.Bytes()
}

// sealed makes a file with the right checksums of any records.
func sealed(records ...[]byte) []byte {
	all := slices.Concat(records...)
	sum := sha256.Sum256(all)
	return compressed(append(all, record('E', string(sum[:]))...))
}

func TestAFileWrittenByTheDocumentationRestores(t *testing.T) {
	log := memory.New()
	must(0, restore(t, sealed(record('B', 99, 4), record('S', "", 9), put("a", 2, 10), record('H', 0, "pods", "default"),
		put("a", 5, 20), put("b", 6, 20), record('D', 0, "pods", "default", "b", "bob", "delete", "", 9, 30, 30)), backup.Stores{"": log}))
	got := visible(log)
	for i, want := range []string{
		`Name:"a"} deleted=false erased=false 20 7 "alice" "create" "" "index" "body" is live`,
		`Name:"b"} deleted=false erased=false 20 7 "alice" "create" "" "index" "body" replaced nothing`,
		`Name:"b"} deleted=true erased=false 30 30 "bob" "delete" "" "" "" replaced storage.Key`,
	} {
		if len(got) != 3 || !strings.Contains(got[i], want) {
			t.Fatalf("got %q, want three changes, and number %d with %s", got, i, want)
		}
	}
}

func TestABadFileIsRefusedByItsCause(t *testing.T) {
	one, two, main := record('B', 0, 1), record('B', 0, 2), record('S', "", 9)
	good := sealed(one, main, put("a", 1, 1))
	for want, file := range map[string][]byte{
		"it is empty":               nil,
		"not a Keelson backup":      []byte("apiVersion: v1\nkind: List\n"),
		"it has format 3":           []byte("keelson backup format 3\nanything"),
		"copied as text":            bytes.ReplaceAll(good, []byte("\n"), []byte("\r\n")),
		"cut short":                 good[:len(good)-1],
		"something follows its end": append(slices.Clone(good), 0),
		"does not match its check":  compressed(slices.Concat(one, main, put("a", 1, 1), record('E', strings.Repeat("x", 32)))),
		"claims 4294967295 bytes":   compressed([]byte("B\xff\xff\xff\xff")),
		"in place of one of":        sealed(one, put("a", 1, 1)),
		"1 of its 2 changes":        sealed(two, main, put("a", 1, 1)),
		"end with the main store":   sealed(one, record('S', "events", 9), put("a", 1, 1)),
		"two sections":              sealed(one, main, main, put("a", 1, 1)),
		"revision 1 is out of":      sealed(two, main, put("a", 2, 1), put("b", 1, 1)),
		"revision 10 is out of":     sealed(one, main, put("a", 10, 1)),
		"impossible time":           sealed(two, main, put("a", 1, 2), put("b", 2, 1)),
		"what does not exist":       sealed(one, main, record('D', 0, "pods", "", "a", "", "", "", 1, 1, 1)),
		"is out of place":           sealed(two, main, put("a", 1, 1), put("a", 2, 1), record('H', 0, "pods", "default")),
		"only a running restore":    sealed(one, main, put("keelson/horizon", 1, 1)),
	} {
		log := memory.New()
		if wantError(t, restore(t, file, backup.Stores{"": log}), want); len(must(storagetest.Horizons(t.Context(), log))) > 0 {
			t.Errorf("%s: the store was written", want)
		}
	}
}

func TestNoDamagedByteChangesWhatIsRestored(t *testing.T) {
	w := newWorld(memory.New(), 1, "pods").run(6)
	file := fileOf(t, backup.Stores{"": w.log})
	for i := range file {
		if _, err := backup.Verify(t.Context(), bytes.NewReader(file[:i]), unseen); err == nil {
			t.Fatalf("the first %d of %d bytes pass", i, len(file))
		}
		flipped, log := slices.Clone(file), memory.New()
		flipped[i] ^= 1 << (i % 8)
		// A few bits mean nothing, such as those of gzip's time stamp.
		if _, err := backup.Verify(t.Context(), bytes.NewReader(flipped), unseen); err == nil {
			must(0, restore(t, flipped, backup.Stores{"": log}))
			wantSame(t, visible(log), visible(w.log))
		}
	}
}

// FuzzRead gives the reader records behind valid checksums, and bytes as they are. What it accepts must restore.
func FuzzRead(f *testing.F) {
	main, events := newWorld(memory.New(), 3, "pods").run(30), newWorld(memory.New(), 4, "events").run(4)
	file := fileOf(f, backup.Stores{"": main.log, "events": events.log})
	records := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(file[len(firstLine):])))))
	f.Add(file)
	f.Add(records[:len(records)-len(record('E', strings.Repeat("x", sha256.Size)))])
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, file := range [][]byte{data, sealed(data)} {
			b, err := backup.Open(t.Context(), bytes.NewReader(file), unseen)
			if err != nil {
				continue
			}
			into := backup.Stores{}
			for _, name := range b.StoreNames() {
				into[name] = memory.New()
			}
			if err := b.Restore(t.Context(), into, backup.Options{Progress: unseen}); err != nil {
				t.Fatal(err)
			}
		}
	})
}
