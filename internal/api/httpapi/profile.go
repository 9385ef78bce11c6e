package httpapi

import (
	"bytes"
	"fmt"
	"net/http"
	"runtime/pprof"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// profilePrefix is where go tool pprof finds the runtime's profiles. Importing net/http/pprof instead
// would also put them on an embedding program's default mux, with no authorization.
const profilePrefix = "/debug/pprof/"

func (h *Handler) serveProfile(x *exchange, name string) error {
	var out bytes.Buffer
	if name == "profile" {
		if err := h.profileCPU(x, &out); err != nil {
			return err
		}
	} else {
		profile := pprof.Lookup(name)
		if profile == nil {
			return notFound()
		}
		debug, _ := strconv.Atoi(x.query.Get("debug"))
		if err := profile.WriteTo(&out, debug); err != nil {
			return err
		}
	}
	x.begin(http.StatusOK, "application/octet-stream")
	_, err := out.WriteTo(x.w)
	return err
}

func (h *Handler) profileCPU(x *exchange, out *bytes.Buffer) error {
	seconds, most := 30, int(requestTimeout.Seconds())
	if given := x.query.Get("seconds"); given != "" {
		if seconds, _ = strconv.Atoi(given); seconds < 1 || seconds > most {
			return apierrors.NewBadRequest(fmt.Sprintf("seconds must be a whole number from 1 to %d", most))
		}
	}
	if err := pprof.StartCPUProfile(out); err != nil {
		return apierrors.NewTooManyRequests("a CPU profile is being taken; wait for it to end", 1)
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
	case <-h.draining.Done():
	case <-x.r.Context().Done():
	}
	return nil
}
