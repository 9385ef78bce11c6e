package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// measureEnvtest times the start of a suite, up to its first custom object, with one side's programs. The timed
// code is a benchmark in examples/, a module of its own that may import controller-runtime.
func measureEnvtest(ctx context.Context, o *options, side string, all *results) error {
	root, err := output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}"))
	if err != nil {
		return err
	}
	source, suite := filepath.Join(root, "examples", "greeter"), filepath.Join(o.dir, "greeter.test")
	assets := filepath.Join(o.dir, "assets")
	err = makeOnce(suite, exec.CommandContext(ctx, "go", "test", "-C", source, "-vet=off", "-c", "-o", suite))
	if err == nil && side == keelsonSide {
		err = makeOnce(assets, exec.CommandContext(ctx, o.keelson, "envtest", assets))
	} else if err == nil {
		assets, err = filepath.Abs(o.reference)
	}
	if err != nil {
		return err
	}

	// Each start is the first in its process, as a suite's is.
	start := exec.CommandContext(ctx, suite, "-test.run=^$", "-test.bench=EnvtestToFirstObject", "-test.benchtime=1x")
	start.Dir, start.Env = source, append(os.Environ(), "KUBEBUILDER_ASSETS="+assets)
	report, err := output(start)
	if err != nil {
		return err
	}
	figure := regexp.MustCompile(`(\d+) ns/op`).FindStringSubmatch(report)
	if figure == nil {
		return fmt.Errorf("no figure in %q", report)
	}
	nanoseconds, _ := strconv.ParseFloat(figure[1], 64) // Digits always parse.
	all.add(side, measure{footprintTable, "envtest's start to the first custom object", "ms", 10}, nanoseconds/1e6)
	return nil
}

// makeOnce runs the command that makes a path, unless an earlier round has.
func makeOnce(path string, command *exec.Cmd) (err error) {
	if _, err = os.Stat(path); err != nil {
		_, err = output(command)
	}
	return err
}

// output runs a command and returns what it printed.
func output(command *exec.Cmd) (string, error) {
	var complaints strings.Builder
	command.Stderr = &complaints
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", command, err, out, &complaints)
	}
	return strings.TrimSpace(string(out)), nil
}
