// Package trial runs a Script against objects in files, within the server's bounds but with no server.
package trial

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/manifest"
	"github.com/keelson-io/keelson/internal/script"
	"github.com/keelson-io/keelson/internal/script/worker"
)

// Options say which write each object stands for.
type Options struct {
	// Old names the file of the objects that are updated.
	Old string
	// Operation is CREATE by default, or with Old UPDATE.
	Operation, Subresource string
	User                   string
	Groups                 []string
	// ConvertTo, if set, is the version to convert to. Nothing is then written.
	ConvertTo string
	// ExpectDenial makes it an error if an object is allowed, and none if it is denied.
	ExpectDenial bool

	In                io.Reader
	Objects, Verdicts io.Writer
}

type trial struct {
	Options
	runner script.Runner
	old    map[string][]byte
}

// object is one from a file, as a script would get it.
type object struct {
	unstructured.Unstructured
	origin string
}

func (o *object) String() string {
	return o.GetKind() + " " + strings.TrimPrefix(o.GetNamespace()+"/", "/") + cmp.Or(o.GetName(), o.GetGenerateName())
}

// Run tries every object, and returns an error if any did not fare as expected.
func Run(ctx context.Context, scriptFile string, files []string, options Options) error {
	pool := new(script.Pool)
	defer pool.Close()
	loaded, err := load(ctx, pool, scriptFile)
	if err != nil {
		return err
	}
	t := &trial{Options: options, runner: script.Runner{Pool: pool, Script: loaded}, old: map[string][]byte{}}
	if t.Old != "" {
		earlier, err := t.read([]string{t.Old})
		for i := 0; i < len(earlier) && err == nil; i++ {
			t.old[earlier[i].String()], err = json.Marshal(earlier[i].Object)
		}
		if err != nil {
			return err
		}
	}
	objects, err := t.read(files)
	if err != nil {
		return err
	}
	unexpected := 0
	for _, o := range objects {
		denied, err := t.try(ctx, o)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			t.say(o, "failed: %v", err)
		}
		if err != nil || denied != t.ExpectDenial {
			unexpected++
		}
	}
	if unexpected > 0 {
		return fmt.Errorf("%d of %d objects did not fare as expected", unexpected, len(objects))
	}
	return nil
}

func (t *trial) read(files []string) (objects []*object, _ error) {
	err := manifest.Read(files, t.In, func(given manifest.Object) error {
		o := &object{origin: given.Origin}
		objects = append(objects, o)
		if err := kjson.UnmarshalCaseSensitivePreserveInts(given.JSON, &o.Object); err != nil {
			return err
		}
		o.SetAPIVersion(given.APIVersion)
		o.SetKind(given.Kind)
		o.SetManagedFields(nil)
		return nil
	})
	if err == nil && len(objects) == 0 {
		err = fmt.Errorf("there is no object in %s", strings.Join(files, ", "))
	}
	return objects, err
}

func (t *trial) say(o *object, format string, args ...any) {
	fmt.Fprintf(t.Verdicts, "%s: %s: %s\n", o.origin, o, fmt.Sprintf(format, args...))
}

func (t *trial) try(ctx context.Context, o *object) (denied bool, _ error) {
	data, err := json.Marshal(o.Object)
	if err != nil {
		return false, err
	}
	if t.ConvertTo != "" {
		return false, t.convert(ctx, o, data)
	}
	// With no server to ask, the plural is a guess.
	resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
	write := script.Write{
		Operation: "CREATE", User: script.User{Username: t.User, Groups: append([]string{user.AllAuthenticated}, t.Groups...)},
		Group: resource.Group, Version: resource.Version, Resource: resource.Resource, Subresource: t.Subresource,
		Namespace: o.GetNamespace(), Name: o.GetName(), Object: data,
	}
	if t.Operation == "DELETE" {
		write.Operation, write.Object, write.Old = t.Operation, nil, data
	} else if t.Old != "" {
		if write.Operation, write.Old = "UPDATE", t.old[o.String()]; write.Old == nil {
			return false, errors.New(t.Old + " has no object of that kind, namespace and name")
		}
	}
	return t.admit(ctx, o, write)
}

func (t *trial) admit(ctx context.Context, o *object, write script.Write) (denied bool, _ error) {
	for _, function := range [...]string{worker.Mutate, worker.Validate} {
		answer, err := t.runner.Admit(ctx, function, write)
		if err != nil {
			return false, err
		}
		if !answer.Defines(worker.Mutate) && !answer.Defines(worker.Validate) {
			return false, errors.New("the script only converts; give --convert-to")
		}
		for _, warning := range answer.Warnings {
			t.say(o, "warning: %s", warning)
		}
		for _, denial := range answer.Denials {
			t.say(o, "denied: %s", denial)
		}
		if len(answer.Denials) > 0 {
			return true, nil
		}
		if answer.Object != nil {
			write.Object = answer.Object
		}
	}
	t.say(o, "allowed")
	if write.Object == nil {
		return false, nil
	}
	return false, t.print(write.Object)
}

func (t *trial) convert(ctx context.Context, o *object, data []byte) error {
	from := o.GroupVersionKind().GroupVersion()
	to := schema.GroupVersion{Group: from.Group, Version: t.ConvertTo[strings.LastIndex(t.ConvertTo, "/")+1:]}
	var err error
	if converted := o.Object; from != to {
		if converted, err = t.runner.Convert(ctx, converted, to); err != nil {
			return err
		}
		if data, err = json.Marshal(converted); err != nil {
			return err
		}
	}
	t.say(o, "converted to %s", to.Version)
	return t.print(data)
}

func (t *trial) print(object []byte) error {
	text, err := codec.ToYAML(object)
	if err == nil {
		_, err = fmt.Fprintf(t.Objects, "---\n%s", text)
	}
	return err
}
