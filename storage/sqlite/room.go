package sqlite

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/keelson-io/keelson/storage"
)

// Space implements storage.Sized. The file never shrinks, so its free pages count as free. What the write-ahead log
// has yet to take does not.
func (l *Log) Space(ctx context.Context) (storage.Space, error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.usable(ctx); err != nil {
		return storage.Space{}, err
	}
	pages, err := l.writer.queryOne(`SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count`)
	if err != nil {
		return storage.Space{}, fmt.Errorf("%w: count the pages: %w", storage.ErrUnavailable, err)
	}
	disk, err := freeBytes(filepath.Dir(l.path))
	if err != nil {
		return storage.Space{}, fmt.Errorf("%w: measure the disk: %w", storage.ErrUnavailable, err)
	}
	used := pages.number * pageSize
	free := disk + sizeOfFile(l.path) - used - max(maxWALBytes-sizeOfFile(l.path+walSuffix), 0)
	return storage.Space{Used: used, Free: max(free, 0)}, nil
}
