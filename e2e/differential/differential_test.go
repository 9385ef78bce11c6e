package differential

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

// leastAgreement is in percent.
const leastAgreement = 99

var (
	kindsFlag  = flag.String("kinds", "", "compare only these kinds or API versions, such as Pod,apps/v1")
	fieldsFlag = flag.String("fields", "", "try only the fields whose path matches this regular expression")
	sampleFlag = flag.Float64("sample", 0.02, "the share of the fields to try; 1 for all")
	seedFlag   = flag.Int("seed", 1, "picks the sample")
	cacheFlag  = flag.String("cache", "", "keep the reference's answers in this folder, outside the repository")
	binaryFlag = flag.String("keelson", "", "use this program instead of building cmd/keelson")
	selfFlag   = flag.Bool("self", false, "put a second reference in Keelson's place, which shows the test's own noise")
	showFlag   = flag.Int("show", 40, "how many groups of disagreements to print")
	dumpFlag   = flag.Bool("dump", false, "print a seed and both answers, whole, for each group")
	alsoFlag   = flag.String("also", "", "also print: warnings (counts that differ), unreached (fields with no valid object)")
)

func referenceFlags() []string {
	// The reference has these features switched off, but the later release whose types Keelson serves has
	// them on. With them on, their fields are compared like any other.
	gates := []string{
		"ClusterTrustBundle", "ClusterTrustBundleProjection", "ContainerRestartRules", "DRAConsumableCapacity",
		"DRADeviceBindingConditions", "DRADeviceTaints", "DRAExtendedResource", "DRAPartitionableDevices",
		"DeploymentReplicaSetTerminatingReplicas", "EnvFiles", "HPAConfigurableTolerance", "HostnameOverride", "ImageVolume",
		"MaxUnavailableStatefulSet", "MutableCSINodeAllocatableCount", "PodCertificateRequest", "ResourceHealthStatus",
	}
	return []string{
		"--feature-gates=" + strings.Join(gates, "=true,") + "=true",
		// With PodCertificateRequest on, it is not ready until it serves these.
		"--runtime-config=certificates.k8s.io/v1alpha1/podcertificaterequests=true",
		// Its controller would write to the status of flow control objects at its own pace.
		"--enable-priority-and-fairness=false",
	}
}

func TestKeelsonAgreesWithTheReferenceOnEveryField(t *testing.T) {
	testenv.Program(t, "etcd")
	apiserver := testenv.Program(t, "kube-apiserver")
	l, err := loadLibrary(os.DirFS("testdata"))
	must(t, err)
	open := referenceCaches(t, apiserver, l)
	keelson := startKeelson(t, apiserver, l)

	discovery := open("discovery")
	resources, err := discover(t.Context(), discovery)
	must(t, errors.Join(err, discovery.save()))
	served, err := discover(t.Context(), keelson)
	must(t, err)

	outcome := newReport(*dumpFlag)
	var unserved []string
	for _, r := range slices.DeleteFunc(resources, func(r *resource) bool { return !picksKind(r) }) {
		i := slices.IndexFunc(served, func(other *resource) bool { return other.String() == r.String() })
		if i < 0 {
			unserved = append(unserved, r.String())
			continue
		}
		reference := open(r.namespace())
		c := comparison{
			library: l, reference: reference, keelson: keelson,
			resource: r, picks: fieldPicker(t, r), report: outcome,
		}
		if err := errors.Join(c.run(t.Context(), served[i]), reference.save()); err != nil {
			t.Errorf("%s: %v", r, err)
		}
	}
	printReport(outcome, unserved)

	switch total := outcome.total(); {
	case total.trials.all == 0:
		t.Error("the flags pick no field of a kind that both servers have")
	case total.trials.percent() < leastAgreement:
		t.Errorf("the servers agree on %v of the trials, want %d%%", total.trials, leastAgreement)
	case total.surface.percent() < leastAgreement:
		t.Errorf("the servers agree on %v of discovery, selectors and tables, want %d%%", total.surface, leastAgreement)
	}
}

func printReport(outcome *report, unserved []string) {
	if strings.Contains(*alsoFlag, "unreached") {
		outcome.unreached.print(os.Stdout, "Fields for which the reference accepted no object", *showFlag)
	}
	if strings.Contains(*alsoFlag, "warnings") {
		outcome.warnings.print(os.Stdout, "Numbers of warnings that differ", *showFlag)
	}
	outcome.surface.print(os.Stdout, "Differences in discovery, selectors and tables", *showFlag)
	outcome.disagreements.print(os.Stdout, "Disagreements; brackets hold the causes that only that side gave", *showFlag)
	outcome.printRates(os.Stdout)
	if len(unserved) > 0 {
		fmt.Println("\nNot served by Keelson:", strings.Join(unserved, ", "))
	}
}

func picksKind(r *resource) bool {
	return *kindsFlag == "" || slices.ContainsFunc(strings.Split(*kindsFlag, ","), func(name string) bool {
		return strings.EqualFold(name, r.Kind) || name == r.apiVersion
	})
}

func fieldPicker(t *testing.T, r *resource) func(*field) bool {
	pattern, err := regexp.Compile(*fieldsFlag)
	must(t, err)
	return func(f *field) bool {
		sum := sha256.Sum256(fmt.Append(nil, *seedFlag, r, f))
		return float64(binary.BigEndian.Uint32(sum[:])) <= *sampleFlag*math.MaxUint32 && pattern.MatchString(f.String())
	}
}

// referenceCaches returns a function that opens a named cache. All of them stand before one reference.
func referenceCaches(t *testing.T, apiserver string, l *library) func(name string) *cache {
	version, err := exec.Command(apiserver, "--version").Output()
	must(t, err)
	// Answers hold only for one version, started one way.
	setting := sha256.Sum256(encode([]any{version, referenceFlags(), l.fixtures}))
	start := sync.OnceValues(func() (*server, error) { return startReference(t, apiserver, l) })
	return func(name string) *cache {
		file := ""
		if *cacheFlag != "" {
			file = filepath.Join(*cacheFlag, fmt.Sprintf("%x", setting[:6]), name+".gz")
		}
		c, err := openCache(file, start)
		must(t, err)
		return c
	}
}

func startReference(t *testing.T, apiserver string, l *library) (*server, error) {
	process, err := launch.Reference(t.Context(), filepath.Dir(apiserver), t.TempDir(), referenceFlags()...)
	if err != nil {
		return nil, err
	}
	t.Cleanup(process.Kill)
	return connect(t.Context(), process.Config, l.fixtures)
}

func startKeelson(t *testing.T, apiserver string, l *library) *server {
	if *selfFlag {
		s, err := startReference(t, apiserver, l)
		must(t, err)
		return s
	}
	program := *binaryFlag
	if program == "" {
		var err error
		program, err = launch.Build(t.Context(), t.TempDir())
		must(t, err)
	}
	process, err := launch.Keelson(t.Context(), program, t.TempDir(), "--storage", "memory", "--controllers", "none")
	must(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("Keelson's log:\n%s", clip(process.Log(), 4000))
		}
	})
	s, err := connect(t.Context(), process.Config, l.fixtures)
	must(t, err)
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
