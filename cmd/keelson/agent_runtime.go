package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/agent"
)

type runtimeFlags struct{ name string }

func addRuntimeFlags(command *cobra.Command) *runtimeFlags {
	f := &runtimeFlags{}
	command.Flags().StringVar(&f.name, "runtime", "cri", "what runs the Pods")
	return f
}

func (f *runtimeFlags) choose(*agent.Config) error { return errors.New("only --simulate works so far") }
