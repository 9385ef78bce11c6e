package backup

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

// ties returns, for each store of the backup, what it says of the others.
func (b *Backup) ties(ctx context.Context) (map[string]state.Ties, error) {
	all := map[string]state.Ties{}
	for _, s := range b.sections {
		all[s.store] = state.Ties{}
		for e, err := range s.entries {
			if err == nil && !e.horizon {
				err = all[s.store].Add(&e.Change)
			}
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// checkTies refuses a store that is not the one in which the main store keeps its resource. A slip in a URL opens
// an empty store, and the resource's objects would be left behind.
func (b *Backup) checkTies(ctx context.Context) error {
	if len(b.sections) == 1 {
		return nil
	}
	ties, err := b.ties(ctx)
	if err != nil {
		return err
	}
	for resource, own := range ties {
		switch named := ties[Main].Named(resource); {
		case resource == Main:
		case named == "":
			return fmt.Errorf("the source keeps %[1]s in its main store; leave out --from-storage-for %[1]s", resource)
		case named != own.Own(resource):
			return fmt.Errorf("--from-storage-for %[1]s is not the store that %[1]s have been kept in; name that one", resource)
		}
	}
	return nil
}

// retie returns, for each of the stores, the changes that make it know the others. They are restored with the rest,
// so that no server ever starts on a main store from which a resource has left unnoticed.
func (b *Backup) retie(ctx context.Context, into Stores) (map[string][]storage.Change, error) {
	if len(b.sections) == 1 && len(into) == 1 {
		return nil, nil
	}
	ties, err := b.ties(ctx)
	if err != nil {
		return nil, err
	}
	changes := map[string][]storage.Change{}
	for _, s := range b.sections {
		if into[s.store] == nil && ties[Main].Named(s.store) != "" {
			changes[Main] = append(changes[Main], state.Untie(s.store))
		}
	}
	var newID string
	for _, resource := range into.names() {
		own, had := ties[resource]
		named := ties[Main].Named(resource) != ""
		if named && !had {
			return nil, fmt.Errorf("%[1]s are kept in a store of their own, which is not being copied; "+
				"name it with --from-storage-for %[1]s=URL, or give them no new one", resource)
		}
		if named || resource == Main {
			continue
		}
		if newID == "" {
			// It follows from the content, because a second run must write what the first did.
			if newID, _, err = digestOf(ctx, b.sections[len(b.sections)-1].entries); err != nil {
				return nil, err
			}
		}
		inMain, inOwn := state.Tie(resource, cmp.Or(own.Own(resource), newID))
		if changes[Main] = append(changes[Main], inMain); own.Own(resource) == "" {
			changes[resource] = []storage.Change{inOwn}
		}
	}
	return changes, nil
}

// followedBy adds changes to the entries, at the time of the last.
func followedBy(all entries, changes []storage.Change) entries {
	return func(yield func(entry, error) bool) {
		last := time.Unix(0, 0)
		for e, err := range all {
			if !yield(e, err) {
				return
			}
			if !e.horizon {
				last = e.Recorded
			}
		}
		for _, c := range changes {
			c.Recorded, c.Valid, c.Verb = last, last, "restore"
			if !yield(entry{Change: c}, nil) {
				return
			}
		}
	}
}
