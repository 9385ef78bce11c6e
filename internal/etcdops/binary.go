package etcdops

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/keelson-io/keelson/internal/atomicfile"
)

func parseVersion(text string) (semver.Version, error) {
	v, err := semver.Parse(strings.TrimPrefix(text, "v"))
	if err != nil || len(v.Build) > 0 {
		return v, errors.New("must have three numbers, such as " + DefaultVersion)
	}
	return v, unless(v.Major == 3 && v.Minor >= 5, "must be 3.5.0 or a later 3.x")
}

func checkVersion(text string) error {
	_, err := parseVersion(text)
	return err
}

// minor returns the middle number of a version, or 0 for one that is not supported.
func minor(version string) uint64 {
	if v, err := parseVersion(version); err == nil {
		return v.Minor
	}
	return 0
}

// program returns where etcd, or one of the programs that come with it, would be.
func (i *instance) program(name string) string {
	switch {
	case i.Binary == "":
		return filepath.Join(i.state("bin"), i.Version, name)
	case name == "etcd":
		return i.Binary
	}
	return filepath.Join(filepath.Dir(i.Binary), name)
}

func (i *instance) checkEtcdutl() error {
	if path := i.program("etcdutl"); !exists(path) {
		return fmt.Errorf("this needs etcdutl, and there is no %s; put it there, or move to a release archive with "+
			"\"keelson etcd upgrade --name %s --version %s\"", path, i.Name, i.Version)
	}
	return nil
}

// etcdCommand leaves out the environment, in which etcd's programs would find settings that are not the instance's.
func etcdCommand(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Env = []string{}
	return command
}

// output runs a program, and puts the end of what it complains about into the error.
func output(command *exec.Cmd) ([]byte, error) {
	var complaints bytes.Buffer
	command.Stderr = &complaints
	out, err := command.Output()
	if err != nil {
		return out, fmt.Errorf("run %s: %w%s", command.Path, err, lastLines(complaints.String()))
	}
	return out, nil
}

// lastLines returns the end of a log, indented, with a line break before each line.
func lastLines(log string) (end string) {
	lines := strings.FieldsFunc(log, func(r rune) bool { return r == '\n' })
	for _, line := range lines[max(0, len(lines)-4):] {
		end += fmt.Sprintf("\n    %.400s", line)
	}
	return end
}

// versionOf runs a program to learn which etcd it is, and refuses another than the wanted one, if that is given.
func (m *Machine) versionOf(ctx context.Context, program, wanted string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	out, err := output(etcdCommand(ctx, program, "--version"))
	if err != nil {
		return "", err
	}
	found := regexp.MustCompile(`(?m)^etcd Version: (\S{1,40})`).FindSubmatch(out)
	if found == nil {
		return "", fmt.Errorf("%s is not etcd: its --version does not say so", program)
	}
	version := string(found[1])
	if err := checkVersion(version); err != nil {
		return "", fmt.Errorf("%s is etcd %s, and the version %w; give --version for a release archive instead", program, version, err)
	}
	if wanted != "" && wanted != version {
		return "", fmt.Errorf("%s is etcd %s, not %s", program, version, wanted)
	}
	return version, nil
}

// install gives the instance its own copy of etcd, unless it uses someone else's.
func (i *instance) install(ctx context.Context) error {
	if i.Binary != "" || exists(i.program("etcd")) {
		// A package may have been upgraded since.
		version, err := i.versionOf(ctx, i.program("etcd"), "")
		if err == nil {
			i.say("  %s is etcd %s", i.program("etcd"), version)
		}
		return err
	}
	archive, err := i.fetch(ctx)
	if err != nil {
		return err
	}
	defer archive.Close()
	scratch := i.state("bin/new")
	if err := errors.Join(os.RemoveAll(scratch), os.MkdirAll(scratch, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err = unpack(archive, scratch); err == nil {
		_, err = i.versionOf(ctx, filepath.Join(scratch, "etcd"), i.Version)
	}
	if err != nil {
		return fmt.Errorf("%s: %w; remove that file, or put the right one there", archive.Name(), err)
	}
	if err := os.RemoveAll(i.program("")); err != nil {
		return err
	}
	return atomicfile.Rename(scratch, i.program(""))
}
