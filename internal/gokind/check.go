package gokind

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/fieldpath"
	"github.com/keelson-io/keelson/kind"
)

// checker gathers the mistakes in a program's kinds.
type checker struct {
	// subject starts each message.
	subject  string
	problems []error
}

func (c *checker) refuse(format string, args ...any) {
	c.problems = append(c.problems, fmt.Errorf("%s: %s", c.subject, fmt.Sprintf(format, args...)))
}

func check(own, builtIn []*kind.Kind) []error {
	c := &checker{}
	for i, k := range own {
		if k == nil || k.New == nil || k.Definition != nil {
			c.subject = fmt.Sprintf("kind %d of %d", i+1, len(own))
			c.refuse("make it with kind.Stored, kind.Converted or kind.Acting")
		}
	}
	if c.problems != nil {
		return c.problems
	}
	for i, k := range own {
		c.subject = fmt.Sprintf("the kind %s of %s", cmp.Or(k.Kind, reflect.TypeOf(k.New()).String()), k.GroupVersion)
		c.names(&k.Names)
		c.group(k.Group, builtIn)
		c.rivals(k, own[:i])
		c.goType(reflect.TypeOf(k.New()).Elem())
		c.columns(k.Columns)
		if k.Conversion != nil {
			c.converted(k, own)
		} else if k.Do == nil {
			c.stored(k)
		}
	}
	return c.problems
}

func (c *checker) label(what, name, example string) {
	if len(validation.IsDNS1035Label(name)) > 0 {
		c.refuse("its %s is %q; give lower-case letters, digits and hyphens, such as %q", what, name, example)
	}
}

func (c *checker) names(n *kind.Names) {
	c.label("Version", n.Version, "v1")
	c.label("Plural", n.Plural, "widgets")
	if c.kindName(n.Kind) {
		c.label("Singular", n.Singular, "widget")
		c.kindName(n.ListKind)
	}
	for _, name := range slices.Concat(n.ShortNames, n.Categories) {
		c.label("short name or category", name, "wd")
	}
}

func (c *checker) kindName(name string) bool {
	valid := len(validation.IsDNS1035Label(strings.ToLower(name))) == 0
	if !valid {
		c.refuse(`its Kind is %q; give the name of a type, such as "Widget"`, name)
	}
	return valid
}

func (c *checker) group(group string, builtIn []*kind.Kind) {
	switch {
	case slices.ContainsFunc(builtIn, func(k *kind.Kind) bool { return k.Group == group }) && group != "",
		group == keelsonv1.GroupName, strings.HasSuffix(group, "."+keelsonv1.GroupName):
		c.refuse("the group %s is built in; use a domain of your own", group)
	case !strings.Contains(group, ".") || len(validation.IsDNS1123Subdomain(group)) > 0:
		c.refuse(`its Group is %q; give a domain, such as "example.com"`, group)
	}
}

// rivals refuses names that a client could not tell from those of an earlier kind.
func (c *checker) rivals(k *kind.Kind, earlier []*kind.Kind) {
	words := func(k *kind.Kind) []string { return append([]string{k.Plural, k.Singular}, k.ShortNames...) }
	for _, other := range earlier {
		switch shared := slices.IndexFunc(words(k), func(word string) bool { return slices.Contains(words(other), word) }); {
		case other.Group != k.Group:
		case other.Plural == k.Plural && other.Version == k.Version:
			c.refuse("%s is listed twice in this version", k.Plural)
		case other.StoredAs() == k.StoredAs():
		case other.Plural == k.Plural:
			c.refuse("%s are also stored in %s; store one version, and define the others with kind.Converted", k.Plural, other.Version)
		case other.Kind == k.Kind:
			c.refuse("%s and %s have the same Kind", other.Plural, k.Plural)
		case shared >= 0:
			c.refuse("the name %q also belongs to %s", words(k)[shared], other.Kind)
		}
	}
}

func (c *checker) columns(columns []kind.Column[object]) {
	for i, column := range columns {
		if column.Name == "" || column.Cell == nil {
			c.refuse("column %d needs a Name and a Cell", i+1)
		}
		if !slices.Contains([]string{"", "string", "integer", "number", "boolean", "date"}, column.Type) {
			c.refuse("the column %s has the Type %q; choose string, integer, number, boolean or date", column.Name, column.Type)
		}
	}
}

func (c *checker) stored(k *kind.Kind) {
	t := reflect.TypeOf(k.New()).Elem()
	c.subresources(k)
	if k.Part("status") != nil && !hasStatus(t) {
		c.refuse(`it has the part "status", so %s needs a field Status with the JSON name "status"`, t)
	}
	for name, valueOf := range k.Fields {
		if _, err := fieldpath.Parse(name); err != nil || valueOf == nil || strings.HasPrefix(name, "metadata.") {
			c.refuse(`the selectable field %q needs a function, and a name outside metadata such as "spec.size"`, name)
		}
	}
	c.aliases(k)
	for _, problem := range CheckReferences(k) {
		c.refuse("%v", problem)
	}
}

func (c *checker) aliases(k *kind.Kind) {
	for alias, name := range k.FieldAliases {
		if k.StoredAs().Fields[name] == nil {
			c.refuse("the alias %q stands for %q, which is not among the stored kind's Fields", alias, name)
		}
	}
}

func (c *checker) subresources(k *kind.Kind) {
	taken := map[string]bool{}
	claim := func(name string) {
		if c.label("subresource", name, "status"); taken[name] {
			c.refuse("it has two subresources named %q", name)
		} else if name == "scale" {
			c.refuse(`the subresource "scale" is defined with the field Scale`)
		}
		taken[name] = true
	}
	for _, part := range k.Parts {
		if claim(part.Name); part.Name != "status" && part.Prepare == nil {
			c.refuse("the part %q needs a Prepare that restores what it may not change", part.Name)
		}
	}
	if k.Scale != nil && (k.Scale.Get == nil || k.Scale.Set == nil) {
		c.refuse("its Scale needs Get and Set")
	}
	for _, a := range k.Actions {
		if a == nil || a.Do == nil {
			c.refuse("make each of its Actions with kind.Acting")
			continue
		}
		claim(a.Plural)
		if c.kindName(a.Kind); a.Kind == k.Kind {
			c.refuse("the action %q needs a Kind of its own", a.Plural)
		}
		c.goType(reflect.TypeOf(a.New()).Elem())
	}
	for _, stream := range k.Streams {
		if claim(stream.Name); stream.Serve == nil || len(stream.Verbs) == 0 {
			c.refuse("the stream %q needs Serve and Verbs", stream.Name)
		}
	}
}

// conversions tries both directions on an empty object, which the server converts too, and any client can send.
func (c *checker) conversions(k, stored *kind.Kind) {
	defer func() {
		if cause := recover(); cause != nil {
			c.refuse("its conversions must take an empty %T and an empty %T, and one panicked: %v", k.New(), stored.New(), cause)
		}
	}()
	if reflect.ValueOf(k.Conversion.ToStored(k.New())).IsNil() || reflect.ValueOf(k.Conversion.FromStored(stored.New())).IsNil() {
		c.refuse("its conversions must return an object, also for an empty one")
	}
}

func (c *checker) converted(k *kind.Kind, own []*kind.Kind) {
	stored := k.Conversion.Stored
	if stored == nil || !slices.Contains(own, stored) || stored.Conversion != nil || stored.Do != nil {
		c.refuse("it must be converted from a kind that kind.Stored has made, and that is listed too")
		return
	}
	if k.GroupResource() != stored.GroupResource() || k.Kind != stored.Kind || k.Namespaced != stored.Namespaced {
		c.refuse("its Group, Kind, Plural and Namespaced must be those of %s", stored.GroupVersion)
	}
	c.conversions(k, stored)
	if t := reflect.TypeOf(k.New()).Elem(); stored.Part("status") != nil && !hasStatus(t) {
		c.refuse(`the stored kind has the part "status", so %s needs a field Status with the JSON name "status"`, t)
	}
	allowed := []string{"Default", "Prepare", "Validate", "Warn", "Columns", "FieldAliases", "Deprecation", "Hidden"}
	for f, value := range reflect.ValueOf(k.Rules).Fields() {
		if !value.IsZero() && !slices.Contains(allowed, f.Name) {
			c.refuse("a converted kind takes its %s from the stored kind; set that there", f.Name)
		}
	}
	c.aliases(k)
}
