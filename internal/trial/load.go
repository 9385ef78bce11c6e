package trial

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/configfile"
	"github.com/keelson-io/keelson/internal/kinds/own"
	"github.com/keelson-io/keelson/internal/manifest"
	"github.com/keelson-io/keelson/internal/script"
)

// load reads a script, and refuses what the server would. Bare JavaScript has no rules that could be wrong.
func load(ctx context.Context, pool *script.Pool, file string) (*keelsonv1.Script, error) {
	s, bare := new(keelsonv1.Script), strings.EqualFold(filepath.Ext(file), ".js")
	var err error
	if bare {
		var text []byte
		text, err = configfile.Text(file)
		s.Spec.Source = string(text)
	} else {
		err = readScript(file, s)
	}
	if err != nil {
		return nil, err
	}
	rules := own.Script()
	rules.Default(s)
	if err = rules.Validate(s, nil).ToAggregate(); err == nil {
		err = script.Runner{Pool: pool, Script: s}.Check(ctx)
	}
	switch {
	case err == nil, bare && errors.Is(err, script.ErrNoRules):
		return s, nil
	case !bare && errors.As(err, new(*script.Failure)):
		return nil, fmt.Errorf("%s: spec.source: %w", file, err)
	}
	return nil, fmt.Errorf("%s: %w", file, err)
}

// readScript passes over objects of other kinds, such as the definition that the script is for.
func readScript(file string, into *keelsonv1.Script) error {
	found := false
	err := manifest.Read([]string{file}, strings.NewReader(""), func(o manifest.Object) error {
		if o.GroupVersionKind() != keelsonv1.GroupVersion().WithKind("Script") {
			return nil
		}
		if found {
			return errors.New("this is a second Script; give a file with one")
		}
		found = true
		in, err := codec.Read(o.JSON, codec.JSON)
		if err != nil {
			return err
		}
		flaws, err := in.Decode(into)
		return errors.Join(append(flaws, err)...)
	})
	if err == nil && !found {
		return fmt.Errorf("%s has no Script of %s; give one, or JavaScript in a file that ends in .js", file, keelsonv1.GroupVersion())
	}
	return err
}
