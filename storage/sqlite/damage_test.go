package sqlite

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// filled returns an open store whose revisions 1 to 20 are past, 21 to 40 live and in the summary, and 41 to 45 live and later.
func filled(t *testing.T) *fixture {
	f := open(t, newPath(t))
	must(t, f.put(0, 20, []byte("a version of the past")))
	must(t, f.put(0, 20, append([]byte("a live version"), body(2000)...)))
	f.reopen(f.path)
	for i := range 5 {
		must(t, f.put(20+i, 1, []byte("a pending version")))
	}
	return f
}

// content returns the bytes of a store's main file and of its write-ahead log.
func content(path string) [2]string {
	main, _ := os.ReadFile(path)
	wal, _ := os.ReadFile(path + walSuffix)
	return [2]string{string(main), string(wal)}
}

type harm func(t *testing.T, path string)

func editing(suffix string, edit func([]byte) []byte) harm {
	return func(t *testing.T, path string) {
		data, err := os.ReadFile(path + suffix)
		must(t, err)
		must(t, os.WriteFile(path+suffix, edit(data), 0o600))
	}
}

func flipping(text string) harm {
	return editing("", func(data []byte) []byte {
		return bytes.ReplaceAll(data, []byte(text), append([]byte{text[0] ^ 1}, text[1:]...))
	})
}

func flippingAt(suffix string, offset int) harm {
	return editing(suffix, func(data []byte) []byte {
		data[offset] ^= 1
		return data
	})
}

func running(sql string) harm {
	return func(t *testing.T, path string) {
		c, err := connect(path, shared(), sql)
		must(t, err)
		must(t, c.close())
	}
}

// closed does the harm after a clean stop instead of after a crash.
func closed(then harm) harm {
	return func(t *testing.T, path string) {
		must(t, open(t, path).Close())
		then(t, path)
	}
}

func TestAFileThatCannotBeTrustedIsRefusedAndLeftAsItWas(t *testing.T) {
	source := filled(t)
	cut := func(n int) harm { return editing("", func(data []byte) []byte { return data[:len(data)-n] }) }
	remove := func(t *testing.T, path string) { must(t, os.Remove(path)) }
	for name, test := range map[string]struct {
		harm harm
		want string
	}{
		"a newer format":            {running(`PRAGMA user_version = 7`), "format 7, and this Keelson knows formats up to 2"},
		"an older format":           {running(`PRAGMA user_version = 1`), "keelson restore"},
		"another program's":         {running(`PRAGMA application_id = 0`), "not a Keelson store"},
		"text":                      {closed(editing("", func([]byte) []byte { return body(9000) })), "not a Keelson store"},
		"emptied":                   {editing("", func([]byte) []byte { return nil }), "it is empty"},
		"removed":                   {remove, "its write-ahead log is there"},
		"short of a page":           {closed(cut(pageSize)), "damaged"},
		"short of a byte":           {closed(cut(1)), "it ends within a page"},
		"short, after a crash":      {cut(2 * pageSize), "damaged"},
		"a bit in a live row":       {closed(flipping("a live version")), "revision 40 does not match its checksum"},
		"the same, after a crash":   {flipping("a live version"), "does not match its checksum"},
		"a bit in the schema":       {closed(flipping("record BLOB")), "damaged"},
		"a bit in an early commit":  {flippingAt(walSuffix, 1000), "frame 1 of its write-ahead log does not match"},
		"a bit in the log's header": {flippingAt(walSuffix, 17), "the header of its write-ahead log"},
		"a live row gone":           {running(`DELETE FROM changes WHERE revision = 30`), "up to revision 40 do not match"},
		"a pending row gone":        {running(`DELETE FROM changes WHERE revision = 43`), "a revision between 40 and 45 is missing"},
		"the last row gone":         {closed(running(`DELETE FROM changes WHERE revision = 45`)), "up to revision 45 do not match"},
		"a record in the wrong row": {running(`REPLACE INTO changes SELECT 30, record FROM changes LIMIT 1`), "revision 30"},
		"the head moved":            {running(`UPDATE summary SET revision = 44`), "the summary"},
	} {
		t.Run(name, func(t *testing.T) {
			path := crashImage(t, source.path)
			test.harm(t, path)
			before := content(path)
			for range 2 { // a refusal gives up the lock
				_, err := Open(t.Context(), path)
				wantMessage(t, err, path, test.want)
			}
			if content(path) != before {
				t.Error("the files were changed")
			}
		})
	}
}

func TestATornLastCommitIsDroppedWhole(t *testing.T) {
	f := filled(t)
	start := int(sizeOfFile(f.path + walSuffix))
	must(t, f.put(25, 10, body(9000)))
	for _, tear := range []harm{
		editing(walSuffix, func(data []byte) []byte { return data[:len(data)-100] }),
		flippingAt(walSuffix, start+1000), // its later frames reached the disk, but not its first
	} {
		path := crashImage(t, f.path)
		tear(t, path)
		if head, err := open(t, path).Head(t.Context()); err != nil || head != 45 {
			t.Errorf("got head %d and error %v, want 45", head, err)
		}
	}
}

func TestDamageInThePastFailsOnlyThoseWhoReadIt(t *testing.T) {
	f := filled(t)
	must(t, f.Close())
	flipping("a version of the past")(t, f.path)
	f.reopen(f.path)
	f.wantAcknowledged()
	_, followErr := f.Follow(t.Context(), 0)
	_, versionsErr := f.Versions(t.Context(), storage.Query{Scope: pod(0).Scope, After: 20, Through: 21, Limit: 1})
	for _, err := range []error{followErr, versionsErr} {
		if wantMessage(t, err, "revision 1 does not match its checksum"); !errors.Is(err, storage.ErrUnavailable) {
			t.Errorf("got %v, want ErrUnavailable", err)
		}
	}
	must(t, f.put(0, 20, body(10)))
	f.wantAcknowledged()
}

func TestADamagedHistoryIsNeitherShownWithAHoleNorCompacted(t *testing.T) {
	for _, sql := range []string{
		`DELETE FROM archive WHERE substr(key, 1, 1) = x'62'`,
		`UPDATE archive SET record = zeroblob(40) WHERE substr(key, 1, 1) = x'62'`,
	} {
		f := filled(t)
		must(t, f.compact(math.MaxInt64))
		must(t, f.writer.exec(sql))
		wantMessage(t, f.compact(0), "damaged", "history")
		_, err := f.Versions(t.Context(), storage.Query{Scope: pod(0).Scope, Through: 45, Limit: 100})
		wantMessage(t, err, "damaged", "history")
		must(t, f.put(0, 1, body(10)))
		f.reopen(f.path)
		f.wantAcknowledged()
	}
}

func TestNoFlippedBitChangesWhatIsLive(t *testing.T) {
	t.Parallel()
	readAll := func(path string) (live []storage.Change, _ error) {
		log, err := Open(t.Context(), path)
		if err != nil {
			return nil, err
		}
		defer log.Close()
		// This may fail, but must not panic.
		_, _ = log.Versions(t.Context(), storage.Query{Scope: pod(0).Scope, Through: math.MaxInt64, Limit: 100})
		_, err = log.Snapshot(t.Context(), func(c storage.Change) error {
			live = append(live, c)
			return nil
		})
		return live, err
	}
	f := filled(t)
	must(t, f.Close())
	want, err := readAll(f.path)
	must(t, err)
	sound, random, refused := []byte(content(f.path)[0]), rand.New(rand.NewPCG(1, 0)), 0
	path := filepath.Join(t.TempDir(), "flipped.db")
	for range 200 {
		// A page's structure lies at its start and its end.
		offset := (random.IntN(len(sound)/pageSize)*pageSize + len(sound) - 200 + random.IntN(320)) % len(sound)
		data := slices.Clone(sound)
		data[offset] ^= 1 << random.IntN(8)
		must(t, os.WriteFile(path, data, 0o600))
		if got, err := readAll(path); err != nil {
			refused++
		} else if !reflect.DeepEqual(got, want) {
			t.Fatalf("a bit flipped at %d changed the live versions without an error", offset)
		}
	}
	if refused == 0 {
		t.Error("no flipped bit hit anything that matters")
	}
}

func FuzzARecordDecodesToWhatEncodesTheSame(f *testing.F) {
	sample := stored{Row: archive.Row{Change: storage.Change{Key: pod(1), Body: body(9), Recorded: stamp.Time(5), Valid: stamp.Time(3)}}}
	record := sample.encode(nil)
	f.Add(int64(1), record[:len(record)-checksumSize])
	f.Fuzz(func(t *testing.T, revision int64, fields []byte) {
		first, err := decodeStored(row{number: revision, record: seal(revision, slices.Clone(fields))})
		if err != nil {
			return
		}
		second, err := decodeStored(row{number: revision, record: first.encode(nil)})
		if must(t, err); !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v", first, second)
		}
	})
}
