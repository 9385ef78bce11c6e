package greeter_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/keelson-io/keelson/examples/greeter"
	"github.com/keelson-io/keelson/keelsontest"
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	m.Run()
}

// startOperator gives a test a control plane of its own, with the operator running against it.
func startOperator(t *testing.T, options ...keelsontest.Option) client.Client {
	hooks := &keelsontest.Webhooks{Paths: []string{"config"}}
	config := keelsontest.Start(t, append(options, keelsontest.CRDs("config"), hooks)...)

	c := newClient(t, config)
	server := webhook.NewServer(webhook.Options{Host: hooks.Host, Port: hooks.Port, CertDir: hooks.CertDir})
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme: c.Scheme(), WebhookServer: server,
		// Several managers share this process, so they can share neither a port nor a registry of names.
		Metrics:    metrics.Options{BindAddress: "0"},
		Controller: ctrlconfig.Controller{SkipNameValidation: new(true)},
	})
	must(t, err)
	must(t, greeter.Setup(manager))
	stopped := make(chan error, 1)
	go func() { stopped <- manager.Start(t.Context()) }()
	t.Cleanup(func() { must(t, <-stopped) })
	eventually(t, "the webhook server listens", func() bool { return server.StartedChecker()(nil) == nil })
	return c
}

func TestAGreetingGetsAConfigMapThatGoesWithIt(t *testing.T) {
	t.Parallel()
	c, ctx := startOperator(t, keelsontest.Controllers("garbagecollector")), t.Context()
	greeting, card := newGreeting(""), &corev1.ConfigMap{}
	key := client.ObjectKeyFromObject(greeting)

	must(t, c.Create(ctx, greeting))
	eventually(t, "the greeting is reconciled", func() bool {
		return c.Get(ctx, key, greeting) == nil && greeting.Status.ObservedGeneration == 1
	})
	if must(t, c.Get(ctx, key, card)); card.Data["text"] != "Hello, Ada" {
		t.Errorf("the ConfigMap holds %v", card.Data)
	}

	must(t, c.Delete(ctx, greeting))
	eventually(t, "the ConfigMap is collected", func() bool { return apierrors.IsNotFound(c.Get(ctx, key, card)) })
}

func TestTheWebhookRefusesShouting(t *testing.T) {
	t.Parallel()
	if err := startOperator(t).Create(t.Context(), newGreeting("Hey!")); err == nil || !strings.Contains(err.Error(), "do not shout") {
		t.Errorf("got %v", err)
	}
}

func TestAStrangerMayNotGreet(t *testing.T) {
	t.Parallel()
	stranger := &keelsontest.User{Name: "stranger"}
	startOperator(t, stranger)
	if err := newClient(t, stranger.Config).Create(t.Context(), newGreeting("")); !apierrors.IsForbidden(err) {
		t.Errorf("got %v", err)
	}
}

func newGreeting(salutation string) *greeter.Greeting {
	return &greeter.Greeting{
		ObjectMeta: ctrl.ObjectMeta{Namespace: "default", Name: "ada"},
		Spec:       greeter.GreetingSpec{Name: "Ada", Salutation: salutation},
	}
}

func newClient(t testing.TB, config *rest.Config) client.Client {
	scheme, err := greeter.NewScheme()
	must(t, err)
	c, err := client.New(config, client.Options{Scheme: scheme})
	must(t, err)
	return c
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	check := func(context.Context) (bool, error) { return holds(), nil }
	if err := wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, time.Minute, true, check); err != nil {
		t.Fatalf("wait until %s: %v", what, err)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
