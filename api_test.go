package keelson_test

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"net/url"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// promised has one line for each exported name that programs may rely on. Lines are only ever added.
const promised = "testdata/api.txt"

var promise = flag.Bool("promise", false, "add the new exported names to "+promised)

func TestTheExportedAPIIsWhatHasBeenPromised(t *testing.T) {
	text, err := os.ReadFile(promised)
	if err != nil {
		t.Fatal(err)
	}
	before, now := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' }), exportedAPI(t)
	for _, line := range before {
		if !slices.Contains(now, line) {
			t.Errorf("this has changed or gone, which breaks programs: %s", line)
		}
	}
	for _, line := range now {
		if !slices.Contains(before, line) && !*promise {
			t.Errorf("this is new; unexport it, or promise it with go test -run ExportedAPI -promise: %s", line)
		}
	}
	if *promise {
		all := slices.Compact(slices.Sorted(slices.Values(append(before, now...))))
		if err := os.WriteFile(promised, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func exportedAPI(t *testing.T) (lines []string) {
	list := func(args ...string) []string {
		out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return strings.Fields(string(out))
	}
	public := slices.DeleteFunc(list("-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./..."), func(path string) bool {
		return strings.Contains(path+"/", "/internal/") || under(path, module+"/e2e")
	})
	compiled := map[string]string{}
	for pair := range slices.Chunk(list(append([]string{"-export", "-f", "{{.ImportPath}} {{urlquery .Export}}"}, public...)...), 2) {
		compiled[pair[0]], _ = url.QueryUnescape(pair[1])
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	for _, path := range public {
		p, err := packages.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range p.Scope().Names() {
			if token.IsExported(name) {
				lines = append(lines, describe(p.Scope().Lookup(name))...)
			}
		}
	}
	return lines
}

// describe gives a struct a line for each field, since it may gain more, but an interface one line, since it may not.
func describe(object types.Object) (lines []string) {
	say := func(format string, args ...any) {
		line := fmt.Sprintf("%s.%s", object.Pkg().Path(), object.Name()) + fmt.Sprintf(format, args...)
		lines = append(lines, strings.ReplaceAll(strings.ReplaceAll(line, module+"/", ""), module, "keelson"))
	}
	named, isNamed := object.Type().(*types.Named)
	if constant, is := object.(*types.Const); is {
		say(" const %s = %s", spell(object.Type()), constant.Val())
		return lines
	} else if _, isType := object.(*types.TypeName); !isType || !isNamed {
		say(" %s", spell(object.Type()))
		return lines
	}
	if fields, isStruct := named.Underlying().(*types.Struct); isStruct {
		say(" type%s struct", parameters(named.TypeParams()))
		for i := range fields.NumFields() {
			if field := fields.Field(i); field.Exported() {
				say(".%s field %s%s", field.Name(), spell(field.Type()), jsonName(fields.Tag(i)))
			}
		}
	} else {
		say(" type%s %s", parameters(named.TypeParams()), spell(named.Underlying()))
	}
	for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		// Those of other modules' types come and go with their releases.
		if m := method.Obj(); m.Exported() && under(m.Pkg().Path(), module) {
			say(".%s method %s", m.Name(), spell(m.Type()))
		}
	}
	return lines
}

func jsonName(tag string) string {
	if name, _, _ := strings.Cut(reflect.StructTag(tag).Get("json"), ","); name != "" {
		return " as " + name
	}
	return ""
}

// spell leaves out the names of parameters, which no caller depends on.
func spell(of types.Type) string {
	tuple := func(vars *types.Tuple) string {
		var each []string
		for v := range vars.Variables() {
			each = append(each, spell(v.Type()))
		}
		return "(" + strings.Join(each, ", ") + ")"
	}
	switch t := of.(type) {
	case *types.Signature:
		text := "func" + parameters(t.TypeParams()) + tuple(t.Params())
		if t.Variadic() {
			text += "..."
		}
		return strings.TrimSuffix(text+" "+tuple(t.Results()), " ()")
	case *types.Interface:
		var each []string
		for m := range t.Methods() {
			each = append(each, m.Name()+strings.TrimPrefix(spell(m.Type()), "func"))
		}
		return "interface{" + strings.Join(each, "; ") + "}"
	}
	return types.TypeString(of, nil)
}

func parameters(list *types.TypeParamList) string {
	var each []string
	for p := range list.TypeParams() {
		each = append(each, p.String()+" "+p.Constraint().String())
	}
	if each == nil {
		return ""
	}
	return "[" + strings.Join(each, ", ") + "]"
}
