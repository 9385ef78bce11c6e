package h2

import "sync"

// maxIdleWorkers bounds the goroutines that wait for work. Those at work are not bounded here.
const maxIdleWorkers = 128

// job is a stream, whose handler is to run, or a connection, whose output is to be sent.
type job interface{ run() }

// workers runs each job at once, if possible on a goroutine whose stack has already grown to what a request needs.
type workers struct {
	mu sync.Mutex
	// idle has the one that worked last at its end.
	idle  []chan job
	limit int
}

func (w *workers) start(j job) {
	w.mu.Lock()
	last := len(w.idle) - 1
	if last < 0 {
		w.mu.Unlock()
		go w.work(j)
		return
	}
	next := w.idle[last]
	w.idle = w.idle[:last]
	w.mu.Unlock()
	next <- j
}

func (w *workers) work(j job) {
	for next := make(chan job, 1); j != nil; j = <-next {
		if j.run(); !w.rest(next) {
			return
		}
	}
}

func (w *workers) rest(next chan job) (kept bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if kept = len(w.idle) < w.limit; kept {
		w.idle = append(w.idle, next)
	}
	return kept
}

// keep sets how many workers may be idle, and ends the others.
func (w *workers) keep(limit int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.limit = limit; len(w.idle) > limit; w.idle = w.idle[1:] {
		close(w.idle[0])
	}
}
