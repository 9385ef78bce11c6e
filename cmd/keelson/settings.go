package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/keelson-io/keelson/internal/configfile"
)

const (
	variablePrefix = "KEELSON_"
	configFlag     = "config"
)

// configurable lets each flag of a command also come from the environment or from a file, in that order of precedence.
func configurable(command *cobra.Command, environment []string) *cobra.Command {
	flags := command.Flags()
	file := flags.String(configFlag, "", "YAML `file` whose keys are the names of these flags")
	command.Long += "\n\nEach flag can also be a key of the --config file, or a variable such as " + variableOf("data-dir") +
		".\nA flag overrides the variable, and that the file."
	command.PreRunE = func(*cobra.Command, []string) error {
		if err := setFromEnvironment(flags, environment); err != nil || *file == "" {
			return err
		}
		return setFromFile(flags, *file)
	}
	return command
}

func variableOf(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// setFromEnvironment refuses only a variable that is nearly a flag's. Others with the prefix are not meant for us: a
// Service named keelson, for one, gives every Pod KEELSON_PORT.
func setFromEnvironment(flags *pflag.FlagSet, environment []string) error {
	for _, pair := range environment {
		variable, value, _ := strings.Cut(pair, "=")
		name, ours := strings.CutPrefix(variable, variablePrefix)
		if !ours || value == "" {
			continue
		}
		name = strings.ToLower(strings.ReplaceAll(name, "_", "-"))
		flag := flags.Lookup(name)
		if flag == nil || name == "help" {
			if meant := nearestFlag(flags, name); meant != "" {
				return fmt.Errorf("the variable %s is no setting; did you mean %s?", variable, variableOf(meant))
			}
			continue
		}
		values := []string{value}
		if repeats(flag) {
			values = strings.Fields(value)
		}
		if err := set(flag, values); err != nil {
			return fmt.Errorf("the variable %s: %w", variable, err)
		}
	}
	return nil
}

func setFromFile(flags *pflag.FlagSet, path string) error {
	var settings map[string]configfile.Values
	file, err := configfile.Read(path, &settings)
	if errors.Is(err, configfile.ErrEmpty) {
		return nil
	} else if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		flag, values := flags.Lookup(key), settings[key]
		_, isList := flagValue(flag).(pflag.SliceValue)
		switch meant := nearestFlag(flags, key); {
		case key == configFlag || key == "help":
			err = errors.New("cannot be set in the file")
		case flag == nil && meant != "":
			err = fmt.Errorf("is no setting; did you mean %s?", meant)
		case flag == nil:
			err = errors.New("is no setting; the keys are the names of the flags, without the dashes before them")
		case len(values) > 1 && !isList:
			err = errors.New("takes one value, not a list")
		case values != nil && len(values) == 0 && flag.DefValue != "[]":
			err = fmt.Errorf("is an empty list; give a value, or leave it out for the default, %s", flag.DefValue)
		default:
			err = set(flag, values)
		}
		if err != nil {
			return file.KeyError(key, err)
		}
	}
	return nil
}

func flagValue(flag *pflag.Flag) pflag.Value {
	if flag == nil {
		return nil
	}
	return flag.Value
}

// repeats reports whether a flag is given once for each of its values, which may therefore have commas.
func repeats(flag *pflag.Flag) bool { return flag.Value.Type() == "stringArray" }

// set leaves a flag alone that something of higher precedence has set.
func set(flag *pflag.Flag, values []string) error {
	if flag.Changed {
		return nil
	}
	for _, value := range values {
		if strings.HasPrefix(value, "~/") {
			return errors.New("begins with ~, which only a shell expands; write the path out")
		}
		if flag.Value.Type() == "bool" {
			value = yamlBool(value)
		}
		if err := flag.Value.Set(value); err != nil {
			return err
		}
		flag.Changed = true
	}
	return nil
}

func yamlBool(value string) string {
	switch strings.ToLower(value) {
	case "yes", "on":
		return "true"
	case "no", "off":
		return "false"
	}
	return value
}

// nearestFlag returns the flag that a name is a slip for, or "". Case and punctuation do not count, so dataDir is near.
func nearestFlag(flags *pflag.FlagSet, name string) (nearest string) {
	bare := strings.NewReplacer("-", "", "_", "", ".", "")
	given := bare.Replace(strings.ToLower(name))
	least := min(len(given)/4, 2) + 1
	flags.VisitAll(func(flag *pflag.Flag) {
		if d := editDistance(given, bare.Replace(flag.Name)); d < least && flag.Name != "help" {
			least, nearest = d, flag.Name
		}
	})
	return nearest
}

// editDistance counts the letters that are added, dropped, replaced or swapped with their neighbour.
func editDistance(a, b string) int {
	var beforeLast, last []int
	for i := 0; i <= len(a); i++ {
		row := make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = last[j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				row[j] = 1 + min(beforeLast[j-2], last[j], row[j-1])
			default:
				row[j] = 1 + min(last[j-1], last[j], row[j-1])
			}
		}
		beforeLast, last = last, row
	}
	return last[len(b)]
}

// explainFlagError adds a suggestion to the error about an unknown flag.
func explainFlagError(command *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if meant := nearestFlag(command.Flags(), unknown.GetSpecifiedName()); meant != "" {
			return fmt.Errorf("%w; did you mean --%s?", err, meant)
		}
	}
	return err
}
