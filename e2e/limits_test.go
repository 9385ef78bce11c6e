//go:build scenario && unix

package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/testenv"
)

func TestFairnessAndQuotaWorkAsTheDocsSay(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "kubectl")
	server, _ := serve(t, t.TempDir(), "--storage-limit", "2Gi")
	u := terminal{t, t.TempDir(), server.Kubeconfig}
	output := u.run("exec 2>&1\n" + strings.Join(append(shellBlocksOf(t, "fairness.md"), shellBlocksOf(t, "quota.md")...), "") + `
		keelson workspace create tenant
		keelson usage
		kubectl patch storagequota shop --type merge -p '{"spec":{"hard":{"objects":0}}}'
		! kubectl -n shop create configmap more
		! keelson usage --by colour`)
	for _, want := range []string{
		`service-accounts +workload-low +9000 +ByUser .* False`, `\(root\) +exempt +exempt `, `flowschema.*/noisy condition met`,
		`every-workspace +\* +- +- +0 .* 100Mi`, `shop +shop +- +\d/500 .* 10Mi +256Ki`, `kube-system +\d+ +\d`, `and \d+ more`,
		`"limitBytes": 2147483648`, `Its limit is 2Gi, as configured`, `WORKSPACE +OBJECTS.*\n\(root\) .*\ntenant `,
		`exceeded quota: the StorageQuota "shop" limits the namespace "shop" to 0 objects`, `choose workspace, namespace, resource or flow`,
	} {
		if !regexp.MustCompile(want).MatchString(output) {
			t.Errorf("%s is not in\n%s", want, output)
		}
	}
}
