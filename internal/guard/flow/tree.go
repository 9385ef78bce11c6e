package flow

import (
	"container/heap"
	"time"
)

// depth is a tier of the tree below its root, the server.
type depth uint8

const (
	workspaceDepth depth = iota + 1
	levelDepth
	flowDepth
)

// address names a node. The fields below its depth are empty.
type address struct {
	workspace                    int64
	level, schema, distinguisher string
	depth                        depth
}

// node is the server, a workspace, a priority level of a workspace, or a flow. Each shares what it gets among those
// of its children that have a request waiting, by start-time fair queuing: the child with the lowest tag goes next,
// and a tag grows by the work done over the weight.
type node struct {
	parent   *node
	children int

	weight float64
	// clock is the tag of the child that went last. No child starts behind it, so being idle earns no credit.
	tag, clock float64
	backlog    backlog
	// index is the node's place in its parent's backlog, or -1.
	index int

	// light meters what may pass without a seat.
	light meter
	// ceiling holds a level to what it may borrow, and a flow to the events that it may cause. While it is in debt
	// the node is parked, and in no backlog.
	ceiling meter
	parked  bool

	// queued counts the requests below that have not begun, and underWay those that have and still count.
	queued, underWay int

	// level is set for a level and its flows. The rest is a flow's.
	level *level
	// fresh requests have not begun, and resumed ones want to go on. Those go first: they hold memory.
	fresh, resumed line
	// passing counts the requests that run without a seat, and holders all that refer to the flow.
	passing, holders int
	// spaced is when the flow's crowd of requests would have arrived, had they kept their distance.
	spaced instant
	tally  *tally
	load   load
}

// hasWork reports whether the node could use a seat.
func (n *node) hasWork() bool {
	return !n.parked && (len(n.backlog) > 0 || n.resumed.first != nil || n.fresh.first != nil && n.underWay < n.level.concurrency)
}

// refresh puts the node and those above it into their parents' backlogs, or takes them out.
func (n *node) refresh() {
	for ; n.parent != nil; n = n.parent {
		switch wanted, listed := n.hasWork(), n.index >= 0; {
		case wanted == listed:
			return
		case wanted:
			n.tag = max(n.tag, n.parent.clock)
			heap.Push(&n.parent.backlog, n)
		default:
			heap.Remove(&n.parent.backlog, n.index)
		}
	}
}

// advance moves the node back in its parent's order.
func (n *node) advance(work time.Duration) {
	n.tag = max(n.tag, n.parent.clock) + work.Seconds()/n.weight
	if n.index >= 0 {
		heap.Fix(&n.parent.backlog, n.index)
	}
}

// count changes the counts of a flow and of all above it.
func (n *node) count(queued, underWay int) {
	for ; n != nil; n = n.parent {
		n.queued += queued
		n.underWay += underWay
	}
}

// backlog is a heap of nodes by their tags.
type backlog []*node

func (b backlog) Len() int           { return len(b) }
func (b backlog) Less(i, j int) bool { return b[i].tag < b[j].tag }

func (b backlog) Swap(i, j int) {
	b[i], b[j] = b[j], b[i]
	b[i].index, b[j].index = i, j
}

func (b *backlog) Push(x any) {
	n := x.(*node)
	n.index, *b = len(*b), append(*b, n)
}

func (b *backlog) Pop() any {
	last := len(*b) - 1
	n := (*b)[last]
	n.index, (*b)[last], *b = -1, nil, (*b)[:last]
	return n
}

// line is a queue of requests that any of them can leave, and that allocates nothing.
type line struct{ first, last *request }

func (l *line) push(r *request) {
	if r.ahead = l.last; l.last != nil {
		l.last.behind = r
	} else {
		l.first = r
	}
	l.last = r
}

func (l *line) remove(r *request) {
	if r.ahead != nil {
		r.ahead.behind = r.behind
	} else {
		l.first = r.behind
	}
	if r.behind != nil {
		r.behind.ahead = r.ahead
	} else {
		l.last = r.ahead
	}
	r.ahead, r.behind = nil, nil
}
