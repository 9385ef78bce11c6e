package state

import "github.com/keelson-io/keelson/storage"

// Sealed is the first byte of a body that package seal has encrypted. A Store reads only what that has opened.
const Sealed = 2

// Change returns content as a change to a key, for those who write to a log below a Store.
func (c Content) Change(key storage.Key) storage.Change {
	body, index := c.pack()
	return storage.Change{Key: key, Body: body, Index: index}
}

// JSONOf returns the JSON in a change that is no deletion, for those who read a log below a Store.
func JSONOf(c *storage.Change) ([]byte, error) {
	obj, err := unpack(c)
	if err != nil {
		return nil, err
	}
	return obj.JSON(), nil
}
