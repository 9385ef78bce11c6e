package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/trial"
)

func scriptCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "script", Short: "Try a Script with no server", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(scriptTestCommand())
	return command
}

func scriptTestCommand() *cobra.Command {
	var options trial.Options
	var expect string
	command := &cobra.Command{
		Use:   "test SCRIPT FILE...",
		Short: "Run a script against objects in files, with no server",
		Long: "Run a script against each object in the files, folders or - (standard input), with no server. SCRIPT is a file with one\n" +
			"Script, or a .js file. The objects that pass go to standard output as the script has left them, and verdicts to standard error.\n" +
			"The script sees each object as it is written, with no defaults, and whatever its rules say.",
		Example: `  keelson script test limits.yaml good/
  keelson script test limits.yaml bad/ --expect denied
  keelson script test limits.yaml new.yaml --old old.yaml --user ann --group developers
  keelson script test convert.js widget.yaml --convert-to v2`,
		Args: cobra.MinimumNArgs(2),
	}
	flags := command.Flags()
	flags.StringVar(&options.Old, "old", "", "`file` with the objects as they were, which makes the writes updates")
	flags.StringVar(&options.Operation, "operation", "", "`name` of the operation: CREATE, UPDATE or DELETE (default: by --old)")
	flags.StringVar(&options.Subresource, "subresource", "", "`name` of the subresource that is written, such as status")
	flags.StringVar(&options.User, "user", "tester", "`name` of the user who writes")
	flags.StringArrayVar(&options.Groups, "group", nil, "`name` of a group of that user; may be repeated")
	flags.StringVar(&options.ConvertTo, "convert-to", "", "convert the objects to this `version` instead")
	flags.StringVar(&expect, "expect", "allowed", "the `verdict` that every object must get for exit code 0: allowed or denied")

	command.RunE = func(command *cobra.Command, args []string) error {
		options.Operation = strings.ToUpper(options.Operation)
		switch {
		case expect != "allowed" && expect != "denied":
			return fmt.Errorf("--expect is %q; use allowed or denied", expect)
		case !slices.Contains([]string{"", "CREATE", "UPDATE", "DELETE"}, options.Operation):
			return fmt.Errorf("--operation is %q; use CREATE, UPDATE or DELETE", options.Operation)
		case options.Operation != "" && (options.Operation == "UPDATE") != (options.Old != ""):
			return errors.New("an UPDATE needs --old, and no other operation takes it")
		case options.ConvertTo != "" && (options.Old != "" || options.Operation != "" || expect != "allowed"):
			return errors.New("--convert-to goes with neither --old, --operation nor --expect")
		}
		options.ExpectDenial = expect == "denied"
		options.In, options.Objects, options.Verdicts = command.InOrStdin(), command.OutOrStdout(), command.ErrOrStderr()
		if err := trial.Run(command.Context(), args[0], args[1:], options); err != nil {
			return failed(command.Context(), err)
		}
		return nil
	}
	return command
}
