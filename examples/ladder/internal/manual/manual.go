//go:build unix

// Package manual runs the commands of docs/extending.md for the tests of the upper rungs.
package manual

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/testenv"
)

const asExample = "LADDER_TEST_AS_EXAMPLE"

// Main is a TestMain. The test's own binary stands in for "go run" of its example, which saves linking that again.
func Main(m *testing.M, example func()) {
	if os.Getenv(asExample) != "" {
		example()
		return
	}
	m.Run()
}

// Shell is a user's terminal, in a folder that has the examples' files.
type Shell struct {
	t   *testing.T
	dir string
	env []string
}

// NewShell returns a shell with kubectl and keelson, for the server of a kubeconfig.
func NewShell(t *testing.T, kubeconfig string) *Shell {
	testenv.Program(t, "sh")
	testenv.Program(t, "kubectl")
	ladder, err := filepath.Abs("..")
	testenv.Must(t, err)
	s := &Shell{t: t, dir: t.TempDir()}
	build := exec.CommandContext(t.Context(), "go", "build", "-C", "../../..", "-o", s.dir, "./cmd/keelson")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build keelson: %v\n%s", err, output)
	}
	testenv.Must(t, os.Symlink(ladder, filepath.Join(s.dir, "ladder")))
	s.env = append(os.Environ(), "KUBECONFIG="+kubeconfig, "HOME="+s.dir, "PATH="+s.dir+":"+os.Getenv("PATH"), asExample+"=1")
	return s
}

// Block returns the commands that the page marks with a name. Pairs of old and new text adapt them to the test.
func (s *Shell) Block(name string, pairs ...string) string {
	page, err := os.ReadFile("../../../docs/extending.md")
	testenv.Must(s.t, err)
	found := regexp.MustCompile("(?s)<!-- test: " + name + " -->\n```sh\n(.*?)```").FindStringSubmatch(string(page))
	if found == nil {
		s.t.Fatalf("the page has no commands marked %q", name)
	}
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(found[1], pairs[i]) {
			s.t.Fatalf("the commands marked %q have no %q", name, pairs[i])
		}
	}
	return strings.NewReplacer(pairs...).Replace(found[1])
}

// Job is commands that have succeeded, and what they have left running.
type Job struct {
	Output string
	group  int
	kill   sync.Once
}

// Run ends the test unless every command succeeds. What they start in the background lives until the test ends.
func (s *Shell) Run(commands string) *Job {
	s.t.Helper()
	self, err := os.Executable()
	testenv.Must(s.t, err)
	// A pipe would keep Wait waiting for the background.
	output, err := os.CreateTemp(s.dir, "output")
	testenv.Must(s.t, err)
	defer output.Close()
	script := regexp.MustCompile(`go run \./ladder/\w+`).ReplaceAllLiteralString(commands, self)
	shell := exec.CommandContext(s.t.Context(), "sh", "-e", "-c", script)
	shell.Dir, shell.Env, shell.Stdout, shell.Stderr = s.dir, s.env, output, output
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	testenv.Must(s.t, shell.Start())
	job := &Job{group: shell.Process.Pid}
	watchdog := time.AfterFunc(3*time.Minute, job.Kill)
	failure := shell.Wait()
	watchdog.Stop()
	if strings.Contains(commands, "&\n") {
		s.t.Cleanup(job.Kill)
	}
	text, err := os.ReadFile(output.Name())
	if job.Output = string(text); failure != nil || err != nil {
		s.t.Fatalf("%s\n%v\n%s", commands, errors.Join(failure, err), text)
	}
	return job
}

// Kill ends the job's processes at once.
func (j *Job) Kill() { j.kill.Do(func() { _ = syscall.Kill(-j.group, syscall.SIGKILL) }) }

// Freeze makes them hang.
func (j *Job) Freeze() { _ = syscall.Kill(-j.group, syscall.SIGSTOP) }

// Want ends the test unless the commands succeed, and print each of the texts.
func (s *Shell) Want(commands string, texts ...string) {
	s.t.Helper()
	output := s.Run(commands).Output
	for _, text := range texts {
		if !regexp.MustCompile(text).MatchString(output) {
			s.t.Fatalf("%s\nhas not printed %s:\n%.3000s", commands, text, output)
		}
	}
}
