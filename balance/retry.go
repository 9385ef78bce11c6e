package balance

import (
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// maxRest bounds the Retry-After for which an endpoint is passed over.
const maxRest = time.Minute

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.host != "" && request.URL.Host != t.host {
		return t.base.RoundTrip(request)
	}
	if e, ok := request.Context().Value(pinned{}).(*endpoint); ok {
		response, _, err := t.send(e, request, false)
		return response, err
	}
	s := shapeOf(request)
	if s.object || s.watch {
		request = current(request)
	}
	if s.watch {
		return t.watch(request, s)
	}
	request, err := rewindable(request)
	if err != nil {
		return nil, err
	}
	response, _, err := t.try(request, s)
	return response, err
}

// try sends a request to one endpoint after another, each at most once, until it has an answer for the caller.
// It also returns who gave that.
func (t *transport) try(request *http.Request, s shape) (*http.Response, *endpoint, error) {
	b := t.balancer
	b.budget.earn()
	e, _ := b.pool.pick(time.Now(), s.stream, nil)
	var tried []*endpoint
	for moved := false; ; {
		response, unsent, err := t.attempt(e, request, s)
		if err == nil && response.StatusCode < http.StatusTooManyRequests {
			return response, e, nil
		}
		now := time.Now()
		tried = append(tried, e)
		next, rank := b.pool.pick(now, s.stream, tried)
		again := next != nil && canRewind(request) && request.Context().Err() == nil
		if err != nil {
			if request.Context().Err() == nil {
				b.pool.eject(e, now, err)
			}
			if !unsent && !s.repeatable {
				return nil, nil, fmt.Errorf("%w: it may have reached %s, so read before you write again: %w", ErrOutcomeUnknown, e.address, err)
			}
			// When a server is lost, all that was open on it must move, however much that is. Only a request
			// that is lost again draws on the budget.
			again = again && (unsent || !moved || b.budget.spend(now))
			moved = moved || !unsent
		} else {
			rest, refused := refusal(response, s)
			if rest > 0 {
				b.pool.rest(e, now.Add(rest))
			}
			again = again && refused && rank < busy && b.budget.spend(now)
		}
		if again {
			request = rewound(request)
		}
		if !again || request == nil {
			return response, e, err
		}
		if response != nil {
			_ = response.Body.Close()
		}
		e = next
	}
}

// attempt is send, with the endpoint's load counted until the answer's body is done with.
func (t *transport) attempt(e *endpoint, request *http.Request, s shape) (*http.Response, bool, error) {
	load := e.load(s.stream)
	load.Add(1)
	response, unsent, err := t.send(e, request, !s.repeatable)
	if err != nil || response.StatusCode == http.StatusSwitchingProtocols {
		if load.Add(-1); err == nil {
			t.balancer.adoptUpgraded(e, response)
		}
		return response, unsent, err
	}
	response.Body = &countedBody{ReadCloser: response.Body, load: load}
	if s.repeatable && !s.stream && (s.object || response.ContentLength > 0) && request.Method != http.MethodHead {
		if err := hold(response); err != nil {
			return nil, false, err
		}
	}
	return response, false, nil
}

// refusal reports whether another server may be asked after this answer, and how long this one wants to rest.
//
// An API server sends 429, and 503 with Retry-After, before it has done anything. Keelson also marks a 503
// for which that holds, where waiting would not help. After any other 5xx a write may have happened.
func refusal(response *http.Response, s shape) (rest time.Duration, refused bool) {
	rest, asked := retryAfter(response.Header.Get("Retry-After"))
	switch response.StatusCode {
	case http.StatusTooManyRequests:
		if s.eviction {
			return 0, false
		}
		return rest, true
	case http.StatusServiceUnavailable:
		return rest, asked || s.repeatable || response.Header.Get("Keelson-Unprocessed") != ""
	case http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout:
		return 0, s.repeatable
	}
	return 0, false
}

func retryAfter(header string) (wait time.Duration, asked bool) {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRest), true
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(time.Until(date), maxRest), true
	}
	return 0, false
}
