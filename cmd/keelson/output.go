package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/api/codec"
)

// output is the value of the flag -o. An empty format stands for text.
type output struct {
	format  string
	offered []string
}

// addOutputFlag gives a command the flag -o, which takes one of the formats.
func addOutputFlag(command *cobra.Command, formats ...string) *output {
	o := &output{offered: formats}
	command.Flags().VarP(o, "output", "o", "print "+strings.Join(formats, " or ")+" instead of text")
	return o
}

func (*output) Type() string { return "format" }

func (o *output) String() string { return o.format }

func (o *output) Set(format string) error {
	if !slices.Contains(o.offered, format) {
		return fmt.Errorf("choose %s", strings.Join(o.offered, " or "))
	}
	o.format = format
	return nil
}

// print writes a value as YAML if that is the format, and otherwise as JSON.
func (o *output) print(to io.Writer, value any) error {
	data, err := json.MarshalIndent(value, "", "    ")
	if data = append(data, '\n'); err == nil && o.format == "yaml" {
		data, err = codec.ToYAML(data)
	}
	if err == nil {
		_, err = to.Write(data)
	}
	return err
}
