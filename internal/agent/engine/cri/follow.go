package cri

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/keelson-io/keelson/internal/agent/engine"
	"github.com/keelson-io/keelson/internal/agent/podlog"
)

// pollEvery is how often the running containers are listed. Not every runtime has a stream of events.
const pollEvery = 500 * time.Millisecond

// followers are served by one goroutine, while there are any.
type followers struct {
	mu      sync.Mutex
	byID    map[string]*follower
	polling bool
}

type follower struct {
	ended func(engine.Exit)
	// log is empty until the runtime has been asked.
	log string
}

func (r *runtime) Follow(ctx context.Context, run engine.Run, ended func(engine.Exit)) {
	f := &follower{ended: ended}
	if r.check(ctx, idOf(run), f) {
		return
	}
	all := &r.followers
	all.mu.Lock()
	defer all.mu.Unlock()
	if !all.polling {
		all.polling, all.byID = true, map[string]*follower{}
		go r.poll(ctx)
	}
	all.byID[idOf(run)] = f
}

// check tells the follower if its container has ended, and reports whether it has. A runtime that does not answer
// may well still run it.
func (r *runtime) check(ctx context.Context, id string, f *follower) bool {
	switch state, err := r.status(ctx, id); {
	case status.Code(err) == codes.NotFound:
		f.ended(engine.Lost(time.Now()))
	case state.GetState() == api.ContainerState_CONTAINER_EXITED:
		f.ended(engine.Exit{Code: state.GetExitCode(), Reason: state.GetReason(), Message: state.GetMessage(), At: time.Unix(0, state.GetFinishedAt())})
	default:
		f.log = state.GetLogPath()
		return false
	}
	return true
}

func (r *runtime) poll(ctx context.Context) {
	for all := &r.followers; ; {
		time.Sleep(pollEvery)
		all.mu.Lock()
		waiting := maps.Clone(all.byID)
		polling := len(waiting) > 0 && ctx.Err() == nil
		all.polling = polling
		all.mu.Unlock()
		if !polling {
			return
		}
		list, err := r.service.ListContainers(ctx, &api.ListContainersRequest{
			Filter: &api.ContainerFilter{State: &api.ContainerStateValue{State: api.ContainerState_CONTAINER_RUNNING}},
		})
		for _, c := range list.GetContainers() {
			if f := waiting[c.GetId()]; f != nil && f.log != "" {
				r.rotate(ctx, c.GetId(), f.log)
				delete(waiting, c.GetId())
			}
		}
		for id, f := range waiting {
			if err == nil && r.check(ctx, id, f) {
				all.mu.Lock()
				delete(all.byID, id)
				all.mu.Unlock()
			}
		}
	}
}

// rotate sets a full log aside. The runtime writes on to that file until it has been told, which is tried again if it fails.
func (r *runtime) rotate(ctx context.Context, id, log string) {
	info, err := os.Stat(log)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() >= podlog.MaxFileBytes && podlog.Rotate(log) == nil {
		_, _ = r.service.ReopenContainerLog(ctx, &api.ReopenContainerLogRequest{ContainerId: id})
	}
}
