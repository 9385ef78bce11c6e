package keelson_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/keelson-io/keelson"

// goList returns one line for each package that a program links: its path, then those that it imports.
func goList(t *testing.T, program string) (packages [][]string) {
	out, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, program).Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		packages = append(packages, strings.Fields(line))
	}
	return packages
}

func under(path string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}

func TestImportsPointDown(t *testing.T) {
	// What the packages under each path may import of this module, besides each other.
	allowed := map[string][]string{
		"storage":             {"internal/filelock"},
		"kind":                {},
		"internal/quirk":      {},
		"internal/untyped":    {},
		"internal/spelling":   {},
		"internal/skim":       {},
		"apis":                {"kind"},
		"balance":             {"internal/atomicfile"},
		"internal/atomicfile": {},
		"internal/bytesize":   {},
		"internal/recent":     {},
		"internal/tenantlog":  {},
		"internal/fieldpath":  {},
		"internal/refs":       {"kind", "internal/fieldpath"},
		"internal/gokind":     {"kind", "internal/fieldpath", "internal/refs", "internal/state", "internal/api", "internal/kinds/crd"},
		"internal/graph":      {"kind", "internal/client", "internal/refs"},
		"reference":           {"internal/client", "internal/fieldpath"},
		"internal/relay":      {"balance", "internal/guard/pki"},
		"internal/configfile": {},
		"internal/etcdops":    {"internal/atomicfile", "internal/configfile", "internal/filelock"},
		"internal/filelock":   {},
		"internal/quota":      {"kind"},
		"internal/state":      {"storage", "internal/atomicfile", "internal/configfile"},
		"internal/backup":     {"storage", "internal/state"},
		"internal/change":     {"internal/skim"},
		"internal/history":    {"internal/change", "internal/client", "internal/api/codec"},
		"internal/client":     {},
		"internal/build":      {},
		"internal/span":       {},
		"internal/metrics":    {"internal/build", "internal/state"},
		"internal/install":    {"internal/client", "internal/manifest"},
		"internal/console":    {"internal/change", "internal/client", "internal/graph", "internal/history"},
		"internal/manifest":   {"internal/api/codec"},
		"internal/transfer":   {"internal/client", "internal/manifest", "internal/api/codec"},
		"internal/webhook":    {"kind", "balance"},
		"internal/agent":      {"balance", "internal/tunnel", "internal/atomicfile", "internal/filelock", "internal/manifest", "internal/guard/pki", "internal/api/codec", "internal/api/plainjson", "internal/kinds/check", "internal/kinds/podspec"},
		"internal/tunnel":     {},
		"internal/h2":         {},
		"internal/script":     {},
		"internal/trial":      {"internal/script", "internal/manifest", "internal/configfile", "internal/api/codec", "internal/kinds/own"},
		"internal/guard":      {"internal/recent", "kind", "internal/script", "internal/configfile", "internal/webhook", "internal/quota"},
		"internal/kinds":      {"internal/bytesize", "kind", "internal/fieldpath", "internal/refs", "internal/webhook", "internal/guard"},
		"internal/api":        {"internal/h2", "internal/skim", "internal/tenantlog", "internal/bytesize", "internal/change", "internal/tunnel", "internal/agent/pace", "internal/recent", "internal/refs", "kind", "internal/script", "internal/webhook", "storage", "internal/state", "internal/backup", "internal/guard", "internal/kinds/crd", "internal/kinds/apiregistration"},
		"internal/bootstrap":  {"kind", "storage", "internal/state", "internal/guard", "internal/kinds", "internal/api"},
		"internal/controller": {"internal/skim", "internal/tenantlog", "internal/guard/flow", "internal/kinds/flowcontrol", "internal/recent", "kind", "internal/quota", "internal/kinds/crd", "internal/kinds/apiregistration"},
	}
	for _, p := range goList(t, "./cmd/keelson") {
		from, own := strings.CutPrefix(p[0], module+"/")
		if !own || under(from, "cmd") {
			continue
		}
		var layer []string
		for root, below := range allowed {
			if under(from, root) {
				// Any package may use the API's types, those within a kind, the version and trace spans.
				layer = slices.Concat(below, []string{root, "apis", "internal/quirk", "internal/untyped", "internal/spelling", "internal/build", "internal/span"})
			}
		}
		if layer == nil {
			t.Errorf("%s is in no layer", from)
		}
		for _, imported := range p[1:] {
			if to, own := strings.CutPrefix(imported, module+"/"); own && !under(to, layer...) || imported == module {
				t.Errorf("%s imports %s", from, to)
			}
		}
	}
}

func TestHeavyPackagesAreNotLinked(t *testing.T) {
	heavy := []string{"k8s.io/kubernetes", "k8s.io/client-go/kubernetes", "k8s.io/client-go/informers", "k8s.io/apiserver/pkg/registry", "net/http/pprof"}
	drivers := []string{"modernc.org", module + "/storage/sqlite", "github.com/jackc", "go.etcd.io"}
	server := []string{module + "/storage", module + "/internal/api", module + "/internal/guard", module + "/internal/kinds"}
	for program, unwanted := range map[string][]string{"./reference": server, "./cmd/keelson": heavy, ".": drivers} {
		for _, p := range goList(t, program) {
			if under(p[0], unwanted...) {
				t.Errorf("%s links %s", program, p[0])
			}
		}
	}
}
