package greeter_test

import (
	"os"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// BenchmarkEnvtestToFirstObject times how a suite begins under envtest: it starts the programs in KUBEBUILDER_ASSETS,
// installs a definition, and creates an object of that kind. Nothing in it knows whether those programs are Keelson.
func BenchmarkEnvtestToFirstObject(b *testing.B) {
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		b.Skip(`skipped: this needs KUBEBUILDER_ASSETS; run eval "$(keelson envtest DIR)"`)
	}
	for b.Loop() {
		environment := &envtest.Environment{CRDDirectoryPaths: []string{"config"}, ErrorIfCRDPathMissing: true}
		config, err := environment.Start()
		must(b, err)
		must(b, newClient(b, config).Create(b.Context(), newGreeting("")))

		b.StopTimer()
		must(b, environment.Stop())
		b.StartTimer()
	}
}
