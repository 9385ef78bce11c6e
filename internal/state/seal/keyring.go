package seal

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

const (
	// keyrings is the resource under which the keyring is kept. The API does not serve it.
	keyrings = "keyrings.keelson.dev"

	format = 1
	// maxDataKeys keeps a keyring with one wrapping for each of maxFileKeys below what any store takes.
	maxDataKeys = 1500
)

func keyringKey() storage.Key {
	return storage.Key{Scope: storage.Scope{Resource: keyrings}, Name: "root"}
}

// record is the stored form of a keyring. It is never sealed.
type record struct {
	Format int `json:"format"`
	// Resources are those to seal, in order. None is ever removed, so that no server's settings expose one.
	Resources []string `json:"resources"`
	// Wrappings has the data keys once for each file key that is in force, the newest file key last.
	Wrappings []wrapping `json:"wrappings"`
	// Retired names the file keys that were in force once. A replica that still has one does not bring it back.
	Retired []string `json:"retired,omitempty"`
	// Exposed is set until no log has plain text of Resources any more. It outlasts a crash on the way there.
	Exposed bool `json:"exposed,omitempty"`
}

type wrapping struct {
	Key      string `json:"key"`
	DataKeys []byte `json:"dataKeys"`
}

// keyring is a record that has been opened. It never changes.
type keyring struct {
	record
	// revision is the record's, and 0 for one that is not stored.
	revision int64
	// data has every data key there has been, since the past and backups need them. The last one seals.
	data []secret
	ids  []keyID
}

func parseRecord(c *storage.Change) (r record, err error) {
	data, err := state.JSONOf(c)
	if err != nil {
		return r, err
	}
	// The stamp counts even if the rest does not fit: a newer format may give fields other types.
	err = json.Unmarshal(data, &r)
	if r.Format > format {
		return r, fmt.Errorf("the store's encryption keys have format %d, and this Keelson reads up to format %d; run a newer Keelson",
			r.Format, format)
	}
	if err != nil || r.Format != format || len(r.Wrappings) == 0 {
		return r, errDamaged
	}
	return r, nil
}

var (
	errDamaged  = errors.New("the store's encryption keys are damaged; restore the store from a backup")
	errWrongKey = errors.New("none of its keys opens the store")
)

func (r *record) fileKeyIDs() []string {
	ids := make([]string, len(r.Wrappings))
	for i, w := range r.Wrappings {
		ids[i] = w.Key
	}
	return ids
}

// covers reports whether a change is one to seal.
func (r *record) covers(c *storage.Change) bool {
	return !c.Deleted && slices.Contains(r.Resources, c.Resource)
}

// open unwraps the data keys with any of the file's keys that is in force.
func (r *record) open(file fileKeys, revision int64) (*keyring, error) {
	for _, w := range r.Wrappings {
		key := file.find(w.Key)
		if key == nil {
			continue
		}
		plain, err := key.decrypt(w.DataKeys, []byte(keyrings))
		if err != nil || len(plain) == 0 || len(plain)%keySize != 0 {
			return nil, errDamaged
		}
		k := &keyring{record: *r, revision: revision}
		for data := range slices.Chunk(plain, keySize) {
			k.add(secret(data))
		}
		return k, nil
	}
	return nil, fmt.Errorf("%w: it has the keys %v, and the store needs one of %v; put that key back",
		errWrongKey, file.ids(), r.fileKeyIDs())
}

func (k *keyring) add(data secret) {
	k.data, k.ids = append(slices.Clip(k.data), data), append(slices.Clip(k.ids), data.id())
}

func (k *keyring) wrap(key *secret) wrapping {
	var plain []byte
	for i := range k.data {
		plain = append(plain, k.data[i][:]...)
	}
	return wrapping{Key: key.id().String(), DataKeys: key.encrypt(nil, plain, []byte(keyrings))}
}

// current returns the id of the data key that seals.
func (k *keyring) current() keyID { return k.ids[len(k.ids)-1] }

func (k *keyring) seal(c *storage.Change) { sealChange(c, k.current(), &k.data[len(k.data)-1]) }

// exposes reports whether a change is plain text that should not be.
func (k *keyring) exposes(c *storage.Change) bool { return k.covers(c) && !isSealed(c) }

// outdates reports whether a change would be sealed otherwise now.
func (k *keyring) outdates(c *storage.Change) bool {
	return k.exposes(c) || isSealed(c) && sealedWith(c) != k.current()
}

// following returns the keyring that a server with this file and these resources wants: k itself if
// that will do. The rules make replicas agree whenever and in whichever order their files change:
//
//   - A key that the store has never had comes into force, beside the others.
//   - A key that is missing from the file is retired, but only by a server that has the newest key. Any
//     other is merely behind.
//   - Retiring a key starts a data key, so that nothing written afterwards opens with it.
func (k *keyring) following(file fileKeys, resources []string) (*keyring, error) {
	next, inForce := *k, k.fileKeyIDs()
	next.Format = format
	next.Resources = slices.Compact(slices.Sorted(slices.Values(slices.Concat(k.Resources, resources))))
	next.Exposed = k.Exposed || len(next.Resources) > len(k.Resources)

	// A file that was replaced whole is all that could open the store again, whatever its keys were before.
	replaced := !slices.ContainsFunc(inForce, func(id string) bool { return file.find(id) != nil })
	ids := slices.Clone(inForce)
	for _, id := range file.ids() {
		if !slices.Contains(ids, id) && (replaced || !slices.Contains(k.Retired, id)) {
			ids = append(ids, id)
		}
	}
	if file.find(ids[len(ids)-1]) != nil {
		ids = slices.DeleteFunc(ids, func(id string) bool { return file.find(id) == nil })
	}
	if slices.Equal(ids, inForce) {
		if len(next.Resources) == len(k.Resources) {
			return k, nil
		}
		return &next, nil
	}

	// The file has the newest key, and so all that stay.
	next.Retired = slices.DeleteFunc(slices.Concat(k.Retired, inForce), func(id string) bool { return slices.Contains(ids, id) })
	if len(k.data) == 0 || slices.ContainsFunc(inForce, func(id string) bool { return !slices.Contains(ids, id) }) {
		if len(k.data) >= maxDataKeys {
			return nil, fmt.Errorf("the store has had the limit of %d rotations; export it, and import it into a new one", maxDataKeys)
		}
		next.add(newSecret())
	}
	next.Wrappings = nil
	for _, id := range ids {
		next.Wrappings = append(next.Wrappings, next.wrap(file.find(id)))
	}
	return &next, nil
}

// change returns the keyring as a change of the log.
func (k *keyring) change() storage.Change {
	data, _ := json.Marshal(k.record) // Strings and bytes always encode.
	return state.Content{APIVersion: "keelson.dev/v1", JSON: data}.Change(keyringKey())
}
