package rest

import (
	"time"

	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
)

// recheckPeriod bounds how long a watch outlives a right that rested on something outside the cluster, such as a file.
const recheckPeriod = time.Minute

// Permit authenticates and authorizes a request once more. It returns the client's error, or else the time
// at which its answer lapses although the cluster has not changed, if there is one.
type Permit func(cluster kind.Reader) (until time.Time, err error)

// standing is a watch's right to go on. It is checked again only when an object that the last check read
// has changed, or when its time is up.
type standing struct {
	watch *Watch
	alarm state.Alarm
	until time.Time
	timer *time.Timer
}

// newStanding returns one whose time is up already.
func newStanding(w *Watch, watcher *state.Watcher) standing {
	return standing{watch: w, alarm: watcher.Alarm(), timer: time.AfterFunc(recheckPeriod, watcher.Wake)}
}

func (s *standing) release() {
	s.timer.Stop()
	s.alarm.RestOn(nil)
}

// holds reports whether the last check still counts.
func (s *standing) holds(now time.Time) bool { return !s.alarm.Rung() && now.Before(s.until) }

// check is called after reading events and before sending them. It fails if some may be newer than the loss of the right.
func (s *standing) check() error {
	if s.holds(time.Now()) {
		return nil
	}
	// An answer counts once the alarm was resting on its grounds before they were read. That takes two rounds
	// if they are new.
	for workspace := s.watch.request.Workspace; ; {
		s.alarm.Reset()
		witness := authz.NewWitness(s.watch.service.Reader(workspace))
		until, err := s.watch.permit(witness)
		if err != nil {
			return err
		}
		grounds := make(map[state.Ground]struct{}, len(witness.Grounds))
		for g := range witness.Grounds {
			scope := storage.Scope{Workspace: g.Workspace, Resource: g.Resource}
			grounds[state.Ground{Scope: scope, Interest: state.Interest{Field: g.Field, Value: g.Value}}] = struct{}{}
		}
		if !s.alarm.RestOn(grounds) {
			now := time.Now()
			left := authz.Sooner(until, now.Add(recheckPeriod)).Sub(now)
			s.until = now.Add(left)
			s.timer.Reset(max(left, time.Millisecond))
			return nil
		}
	}
}
