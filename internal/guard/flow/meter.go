package flow

import "time"

// instant is the time since the gate was made.
type instant = time.Duration

const (
	never = instant(1<<63 - 1)
	// longestDebt bounds how long one charge, however large, counts against anyone.
	longestDebt = 5 * time.Second
)

// meter holds work to a rate. Work is charged when it has been done, so a meter runs into debt, and is ready again
// once time has paid that off. A meter with no rate is always ready.
type meter struct {
	// rate is in cores, and burst is how much work a meter that has rested takes at once.
	rate  float64
	burst time.Duration
	due   instant
}

// newMeter returns a meter that has rested.
func newMeter(rate float64, burst time.Duration) meter { return meter{rate, burst, -never} }

func (m *meter) timeFor(work time.Duration) time.Duration {
	return time.Duration(float64(work) / m.rate)
}

// charge adds work that began at a time and was over by now. It returns how much later that makes the meter due.
func (m *meter) charge(began, now instant, work time.Duration) time.Duration {
	if m.rate == 0 {
		return 0
	}
	from := max(m.due, began-m.timeFor(m.burst))
	m.due = min(from+m.timeFor(work), now+longestDebt)
	return m.due - from
}

func (m *meter) ready(now instant) bool { return m.rate == 0 || m.due <= now }

// rested reports whether a new meter would do as well.
func (m *meter) rested(now instant) bool { return m.rate == 0 || m.due <= now-m.timeFor(m.burst) }

// load is the work of the last second.
type load struct {
	second            instant
	current, previous time.Duration
}

func (l *load) add(now instant, work time.Duration) {
	switch second := now.Truncate(time.Second); second - l.second {
	case 0:
	case time.Second:
		*l = load{second: second, previous: l.current}
	default:
		*l = load{second: second}
	}
	l.current += work
}

// cores takes the previous second's work as evenly spread.
func (l *load) cores(now instant) float64 {
	l.add(now, 0)
	return l.current.Seconds() + l.previous.Seconds()*(1-(now-l.second).Seconds())
}
