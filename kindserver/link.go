package kindserver

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/internal/api/delegate"
	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
)

// link is the way to Keelson's routes for one group.
type link struct {
	http        *http.Client
	root, group string
}

func connect(given *rest.Config, group string) (*link, error) {
	config := rest.CopyConfig(given)
	config.Timeout = 0 // Each call has its own.
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	root, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	return &link{client, strings.TrimSuffix(root.String(), "/"), group}, nil
}

// open returns the body of an answer. Every failure matches storage.ErrUnavailable and is no API status: whatever
// Keelson has against this process, the client is not at fault.
func (l *link) open(ctx context.Context, route string, in any) (io.ReadCloser, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.root+delegate.Prefix+l.group+"/"+route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if route != "append" {
		request.Header["Idempotency-Key"] = nil // A transport may repeat it.
	}
	answer, err := l.http.Do(request)
	if err != nil {
		return nil, unavailable(err)
	}
	if answer.StatusCode == http.StatusOK {
		return answer.Body, nil
	}
	defer answer.Body.Close()
	const most = 1 << 20
	status := metav1.Status{Message: answer.Status}
	_ = json.NewDecoder(io.LimitReader(answer.Body, most)).Decode(&status) // The code alone must do then.
	if answer.StatusCode == http.StatusNotFound {
		status.Message += "; is " + l.root + " a Keelson server?"
	}
	return nil, fmt.Errorf("%w: Keelson answers: %s", storage.ErrUnavailable, status.Message)
}

func (l *link) call(ctx context.Context, route string, in, out any) error {
	body, err := l.open(ctx, route, in)
	if err != nil {
		return err
	}
	defer body.Close()
	return unavailable(json.NewDecoder(body).Decode(out))
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", storage.ErrUnavailable, err.Error())
}

// admission is the one rule of this server: it asks Keelson's, at the two places in a write where those would run.
func (l *link) admission() match.Admission {
	step := func(route string) func(*kind.Call, kind.Object, kind.Object) error {
		return func(c *kind.Call, obj, old kind.Object) error {
			request := match.NewRequest(c, obj, old)
			// Keelson knows only the resources that keep objects.
			if request == nil || c.Kind.Do != nil {
				return nil
			}
			if route == "mutate" && request.Host.Round().Second {
				return nil // Keelson has made its own second pass.
			}
			return l.review(route, request, obj)
		}
	}
	return match.Admission{Name: "Keelson", Mutate: step("mutate"), Validate: step("validate")}
}

func (l *link) review(route string, request *match.Request, obj kind.Object) error {
	subject, err := request.In(request.Kind)
	if err != nil {
		return err
	}
	asked := subject.Review()
	if asked.Object.Raw, asked.OldObject.Raw, err = subject.JSON(); err != nil {
		return err
	}
	request.Host.Yield()
	var verdict delegate.Verdict
	if err := l.call(request.Context, route, asked, &verdict); err != nil {
		return apierrors.NewServiceUnavailable("the write was not made, since admission could not be asked: " + err.Error())
	}
	for _, warning := range verdict.Warnings {
		request.Warn(warning)
	}
	switch {
	case verdict.Refusal != nil:
		return &apierrors.StatusError{ErrStatus: *verdict.Refusal}
	case verdict.Object == nil || asked.Operation == admissionv1.Connect:
		return nil
	}
	mutated, _, err := request.Host.Decode(subject.Body, verdict.Object)
	if err != nil {
		return apierrors.NewInternalError(fmt.Errorf("admission has left an object that cannot be read: %w", err))
	}
	match.Overwrite(obj, mutated)
	request.Host.Round().Changed = true
	return nil
}
