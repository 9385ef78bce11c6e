package sqlite

import "github.com/keelson-io/keelson/storage/internal/record"

// entry is what the table history knows of a change. A row there is a run: the entries that one scope
// had pending at one time, under the revision of the last. A run is removed once the horizon passes it.
type entry struct {
	scope     *scope
	revision  int64
	follows   int64 // the revision of the scope's change before this one, by which a missing run shows
	previous  int64 // the revision of the version that it replaced, or 0
	recorded  int64 // in microseconds
	pastBytes int64 // what it added to the past
	deleted   bool
}

func writeRun(c *conn, run []entry) error {
	last := entry{revision: run[0].follows}
	fields := record.AppendInts(nil, run[0].scope.id, last.revision)
	for _, e := range run {
		var flags int64
		if e.deleted {
			flags = flagDeleted
		}
		fields = record.AppendInts(fields, flags, e.revision-last.revision, e.previous, e.recorded-last.recorded, e.pastBytes)
		last = e
	}
	return c.exec(`INSERT INTO history VALUES (?, ?, ?)`, last.scope.id, last.revision, seal(last.revision, fields))
}

// readRun returns the first entries of a scope that follow a revision. There must be some in the table.
func readRun(c *conn, scopeID, after int64) ([]entry, error) {
	r, err := c.queryOne(`SELECT revision, record FROM history WHERE scope = ? AND revision > ? ORDER BY revision LIMIT 1`,
		scopeID, after)
	if err != nil {
		return nil, err
	}
	d := unseal(r)
	owner, e := d.Int(), entry{revision: d.Int()}
	var run []entry
	for d.More() {
		e = entry{
			deleted: d.Int()&flagDeleted != 0, follows: e.revision, revision: e.revision + d.Int(),
			previous: d.Int(), recorded: e.recorded + d.Int(), pastBytes: d.Int(),
		}
		if e.revision > after {
			run = append(run, e)
		}
	}
	if !d.Done() || owner != scopeID || len(run) == 0 || run[0].follows > after {
		return nil, damaged("the history of scope %d has a hole after revision %d", scopeID, after)
	}
	return run, nil
}
