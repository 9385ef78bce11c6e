package expiry_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/keelson-io/keelson/internal/controller"
	"github.com/keelson-io/keelson/internal/controller/controllertest"
	"github.com/keelson-io/keelson/internal/controller/expiry"
)

const events = "/api/v1/namespaces/default/events"

func event(name string) string {
	return fmt.Sprintf("{metadata: {name: %s}, involvedObject: {namespace: default}}", name)
}

// counted tells a test how many events a controller has taken.
type counted struct {
	controller.Controller
	seen atomic.Int32
}

func (c *counted) Observe(e *controller.Event) {
	c.Controller.Observe(e)
	c.seen.Add(1)
}

// run starts the controller, and returns a function that waits for its nth event, Reset and Synced included.
func run(t *testing.T, c *controllertest.Cluster, clock *clocktesting.FakeClock) (await func(n int32)) {
	reaper := &counted{}
	c.Run(c.Proxy(), func(env controller.Env) controller.Controller {
		reaper.Controller = expiry.New(env, clock)
		return reaper
	})
	return func(n int32) { controllertest.Until(t, "the count of events", n, reaper.seen.Load) }
}

// step moves the clock once the controller is waiting for it.
func step(t *testing.T, clock *clocktesting.FakeClock, d time.Duration) {
	controllertest.Until(t, "whether the clock is in use", true, clock.HasWaiters)
	clock.Step(d)
}

func TestAnEventGoesAnHourAfterItsLastWrite(t *testing.T) {
	c, clock := controllertest.Start(t, "none"), clocktesting.NewFakeClock(time.Now())
	await := run(t, c, clock)
	await(2)
	c.Create(events, event("once"))
	c.Create(events, event("repeated"))
	await(4)
	step(t, clock, 59*time.Minute)
	c.Patch(events+"/repeated", `{"count":2}`)
	await(5)
	c.Get(events + "/once")

	step(t, clock, 2*time.Minute)
	c.AwaitGone(events + "/once")
	c.Get(events + "/repeated")
	step(t, clock, time.Hour)
	c.AwaitGone(events + "/repeated")
}

func TestARestartNeitherProlongsNorShortensAnEventsLife(t *testing.T) {
	c, began := controllertest.Start(t, "none"), time.Now()
	c.Create(events, event("once"))
	c.Create(events, event("repeated"))
	c.Patch(events+"/repeated", fmt.Sprintf(`{"metadata":{"managedFields":[{"manager":"sender","operation":"Update",
		"apiVersion":"v1","time":%q,"fieldsType":"FieldsV1","fieldsV1":{"f:involvedObject":{}}}]}}`,
		began.Add(30*time.Minute).Format(time.RFC3339)))

	clock := clocktesting.NewFakeClock(began.Add(65 * time.Minute))
	run(t, c, clock)
	c.AwaitGone(events + "/once")
	c.Get(events + "/repeated")
	step(t, clock, 30*time.Minute)
	c.AwaitGone(events + "/repeated")
}
