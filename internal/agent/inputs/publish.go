package inputs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// currentLink names the edition in force. Programs watch for this name to learn of a change.
const currentLink = "..data"

type file struct {
	data []byte
	mode fs.FileMode
}

// publish changes all the files of a volume at once. They are in a folder named by their content, which currentLink
// points to, and each name at the top is a link through that.
func publish(dir string, files map[string]file, owner Owner) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	digest, tops := sha256.New(), map[string]bool{}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if !filepath.IsLocal(path) || strings.HasPrefix(path, "..") {
			return fmt.Errorf("the path %q is outside the volume, or starts with two dots", path)
		}
		fmt.Fprintf(digest, "%q %o %d %s", path, files[path].mode, len(files[path].data), files[path].data)
		top, _, _ := strings.Cut(path, string(filepath.Separator))
		tops[top] = true
	}
	edition := fmt.Sprintf("..%x", digest.Sum(nil)[:12])
	if current, _ := root.Readlink(currentLink); current != edition {
		if err := writeEdition(root, edition, files, owner); err != nil {
			return err
		}
	}
	for top := range tops {
		if err := root.Symlink(filepath.Join(currentLink, top), top); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	entries, err := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		// What is neither a link nor an edition is where another volume is mounted inside this one.
		name := entry.Name()
		if ours := entry.Type() == fs.ModeSymlink || strings.HasPrefix(name, ".."); ours && !tops[name] && name != edition && name != currentLink {
			err = errors.Join(err, root.RemoveAll(name))
		}
	}
	return err
}

func writeEdition(root *os.Root, edition string, files map[string]file, owner Owner) error {
	const nextLink = "..next"
	// Modes are set apart from making things, since the umask would narrow them.
	err := errors.Join(root.RemoveAll(edition), root.RemoveAll(nextLink), root.Mkdir(edition, 0o700), root.Chmod(edition, 0o755))
	for path, f := range files {
		path = filepath.Join(edition, path)
		err = errors.Join(err, root.MkdirAll(filepath.Dir(path), 0o700), writeFile(root, path, f, owner))
		for dir := filepath.Dir(path); dir != edition; dir = filepath.Dir(dir) {
			err = errors.Join(err, root.Chmod(dir, 0o755))
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(root.Chmod(".", 0o755), root.Symlink(edition, nextLink), root.Rename(nextLink, currentLink))
}

func writeFile(root *os.Root, path string, f file, owner Owner) error {
	out, err := root.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = out.Write(f.data)
	return errors.Join(err, out.Chown(owner.UID, owner.GID), out.Chmod(f.mode), out.Sync(), out.Close())
}
