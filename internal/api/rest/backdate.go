package rest

import (
	"context"
	"time"
)

// ValidTimeHeader says from when a write held in the world.
const ValidTimeHeader = "Keelson-Valid-Time"

// Backdate gives a write the valid time in the values of its header, if the user may set one.
func (s *Service) Backdate(ctx context.Context, r *Request, values []string) error {
	if len(values) != 1 {
		return badRequest("the header %s is given %d times; give it once", ValidTimeHeader, len(values))
	}
	valid, err := time.Parse(time.RFC3339Nano, values[0])
	if err != nil || valid.Unix() <= 0 {
		return badRequest("the header %s is %.64q; give a time after 1970 in RFC 3339, such as 2030-01-31T10:00:00Z", ValidTimeHeader, values[0])
	}
	if now := time.Now(); valid.After(now) {
		return badRequest("the header %s is in the future: the server's time is %s; leave it out for a change that holds from now",
			ValidTimeHeader, now.UTC().Format(time.RFC3339Nano))
	}
	asked := r.attributes("backdate")
	asked.Subresource = r.Endpoint.Subresource
	if err := s.Authorizer.Authorize(ctx, s.Reader(r.Workspace), asked).Refusal(asked); err != nil {
		return err
	}
	r.valid = valid
	return nil
}
