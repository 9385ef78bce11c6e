package transfer

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/manifest"
)

// ReadFiles reads objects as manifest.Read does. It fails at the first thing that it cannot read, so that no part
// of a bad input is imported.
func ReadFiles(paths []string, stdin io.Reader) (*Inventory, error) {
	f := newFiles()
	if err := manifest.Read(paths, stdin, f.addOnce); err != nil {
		return nil, err
	}
	if len(f.byName) == 0 {
		return nil, fmt.Errorf("there is no object in %s", strings.Join(paths, ", "))
	}
	return f.Inventory, nil
}

type files struct {
	*Inventory
	byName map[[4]string]*object
	byUID  map[types.UID]*object
}

func newFiles() *files {
	return &files{Inventory: &Inventory{}, byName: map[[4]string]*object{}, byUID: map[types.UID]*object{}}
}

// addOnce lets an object be given twice only if both times it is the same.
func (f *files) addOnce(given manifest.Object) error {
	o, err := parseObject(given.JSON, given.TypeMeta)
	if err != nil {
		return err
	}
	o.origin = given.Origin
	name := [4]string{o.groupKind().Group, o.Kind, o.Meta.Namespace, o.Meta.Name}
	if o.is("Event.events.k8s.io") {
		name[0] = ""
	}
	switch earlier := f.byName[name]; {
	case earlier == nil && o.Meta.UID != "" && f.byUID[o.Meta.UID] != nil:
		return fmt.Errorf("it has the uid of %s; take the uid out of the one that is a copy", f.byUID[o.Meta.UID])
	case earlier == nil:
		f.byName[name], f.byUID[o.Meta.UID] = o, o
		f.add(o)
	case !bytes.Equal(earlier.data, o.data) && (o.Meta.UID == "" || earlier.Meta.UID != o.Meta.UID || earlier.APIVersion == o.APIVersion):
		return fmt.Errorf("%s is given again, and differs; keep one", earlier)
	}
	return nil
}
