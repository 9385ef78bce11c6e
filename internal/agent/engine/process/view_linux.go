package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

// view builds what one thread sees of the files.
//
// A mount needs something at its target, and nothing may be made on the host for it. So the folder that lacks the
// target is covered with a stand-in: a tmpfs into which all that the folder holds is mounted again.
type view struct {
	// standIns has the devices of those, and volumes the Pod's mounts by their real targets.
	standIns map[uint64]bool
	volumes  map[string]volume
}

// volume is a mount whose source is already open, since the agent's folder will be out of sight.
type volume struct {
	engine.Mount
	tree int
	// root is nil for a file.
	root *os.Root
}

// enterView gives the calling thread, which must be locked, its own view for good. The mounts are in order of depth.
func enterView(mounts []engine.Mount, hidden string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	unix.Umask(0o022)
	var volumes []volume
	for _, m := range mounts {
		tree, err := detach(unix.AT_FDCWD, m.Source)
		if err != nil {
			return err
		}
		root, _ := os.OpenRoot(m.Source)
		volumes = append(volumes, volume{m, tree, root})
	}
	if err := errors.Join(unix.Chdir("/"), unix.Mount("tmpfs", hidden, "tmpfs", unix.MS_RDONLY, "mode=0")); err != nil {
		return fmt.Errorf("hide the agent's folder: %w", err)
	}
	v := view{standIns: map[uint64]bool{}, volumes: map[string]volume{}}
	for _, volume := range volumes {
		if err := v.mount(volume); err != nil {
			return fmt.Errorf("mount a volume at %s: %w", volume.Target, err)
		}
	}
	return nil
}

// detach returns a copy of what is at a path, to be mounted elsewhere.
func detach(dir int, path string) (int, error) {
	tree, err := unix.OpenTree(dir, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return 0, &fs.PathError{Op: "open_tree", Path: path, Err: err}
	}
	return tree, nil
}

func attach(tree int, target string) error {
	return os.NewSyscallError("move_mount", unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

func (v view) mount(m volume) error {
	existing, missing := resolve(m.Target)
	target := filepath.Join(existing, missing)
	if target == "/" || within(target, "/proc") {
		return errors.New("nothing can be mounted there")
	}
	if missing != "" {
		if err := v.makeTarget(existing, missing, m.root != nil); err != nil {
			return err
		}
	}
	err := attach(m.tree, target)
	if v.volumes[target] = m; err == nil && m.ReadOnly {
		err = unix.Mount("", target, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, "")
	}
	return errors.Join(err, unix.Close(m.tree))
}

// resolve splits a path into the real name of the part that exists, and the rest.
func resolve(path string) (existing, missing string) {
	for ; ; path, missing = filepath.Dir(path), filepath.Join(filepath.Base(path), missing) {
		if existing, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
			return existing, missing
		}
	}
}

func within(path, dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }

// makeTarget writes only through an os.Root on a volume or a stand-in, so no link that a Pod has laid, or is laying
// just now, leads it to the host's files.
func (v view) makeTarget(existing, missing string, isDir bool) error {
	for dir := existing; dir != "/"; dir = filepath.Dir(dir) {
		if outer, found := v.volumes[dir]; found && outer.root != nil {
			return makeIn(outer.root, filepath.Join(".", existing[len(dir):], missing), isDir)
		}
	}
	root, device, err := openFolder(existing)
	if err == nil && !v.standIns[device] {
		_ = root.Close()
		root, err = v.cover(existing)
	}
	if err != nil {
		return err
	}
	defer root.Close()
	return makeIn(root, missing, isDir)
}

func openFolder(path string) (root *os.Root, device uint64, err error) {
	if root, err = os.OpenRoot(path); err != nil {
		return nil, 0, err
	}
	info, err := root.Stat(".")
	if err != nil {
		return nil, 0, err
	}
	return root, uint64(info.Sys().(*syscall.Stat_t).Dev), nil //nolint:unconvert // It is narrower on some processors.
}

func makeIn(root *os.Root, path string, isDir bool) error {
	if isDir {
		return root.MkdirAll(path, 0o755)
	}
	if err := root.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := root.OpenFile(path, os.O_CREATE|unix.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	return file.Close()
}

// cover puts a stand-in over a folder, and returns it.
func (v view) cover(dir string) (*os.Root, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	var stat unix.Stat_t
	old := int(folder.Fd())
	names, err := folder.Readdirnames(0)
	if err := errors.Join(err, unix.Fstat(old, &stat)); err != nil {
		return nil, err
	}
	standIn, err := newTmpfs(&stat)
	if err != nil {
		return nil, err
	}
	defer unix.Close(standIn)
	// From here on the stand-in is known only by its descriptor, as the current folder.
	err = errors.Join(
		unix.MoveMount(standIn, "", old, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH), unix.Fchdir(standIn))
	for i := 0; i < len(names) && err == nil; i++ {
		if err = carryOver(old, names[i]); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	if err == nil && dir == "/" {
		err = unix.Chroot(".")
	}
	if err != nil {
		return nil, fmt.Errorf("make room in %s: %w", dir, err)
	}
	root, device, err := openFolder(".")
	v.standIns[device] = true
	return root, err
}

func newTmpfs(like *unix.Stat_t) (int, error) {
	config, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, os.NewSyscallError("fsopen, which needs Linux 5.2", err)
	}
	defer unix.Close(config)
	err = errors.Join(
		unix.FsconfigSetString(config, "mode", strconv.FormatUint(uint64(like.Mode&0o7777), 8)),
		unix.FsconfigSetString(config, "uid", fmt.Sprint(like.Uid)), unix.FsconfigSetString(config, "gid", fmt.Sprint(like.Gid)),
		unix.FsconfigCreate(config))
	if err != nil {
		return 0, os.NewSyscallError("fsconfig", err)
	}
	return unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID)
}

// carryOver shows an entry of a covered folder in the current one.
func carryOver(from int, name string) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(from, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	var err error
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(from, name, target)
		if err != nil {
			return err
		}
		return errors.Join(unix.Symlink(string(target[:n]), name), unix.Lchown(name, int(stat.Uid), int(stat.Gid)))
	case unix.S_IFCHR:
		// Mounted by itself, /dev/ptmx would not find its terminals.
		if name == "ptmx" && unix.Mknod(name, stat.Mode, int(stat.Rdev)) == nil {
			return unix.Chmod(name, stat.Mode&0o777)
		}
		err = unix.Mknod(name, unix.S_IFREG, 0)
	case unix.S_IFDIR:
		err = unix.Mkdir(name, 0)
	default:
		err = unix.Mknod(name, unix.S_IFREG, 0)
	}
	if err != nil {
		return err
	}
	tree, err := detach(from, name)
	if err != nil {
		return err
	}
	return errors.Join(attach(tree, name), unix.Close(tree))
}
