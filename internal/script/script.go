package script

import (
	"context"
	jsonv1 "encoding/json"
	"errors"
	"path"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/script/worker"
)

// Resource is the name under which Scripts are stored.
const Resource = "scripts.keelson.dev"

// ErrNoRules is within the Failure of a script that is sound, but would never run.
var ErrNoRules = errors.New("it defines mutate or validate, which would never run; add spec.rules")

// Write is what mutate and validate are told of a write. Scripts rely on these names.
type Write struct {
	Operation   string `json:"operation"`
	User        User   `json:"user"`
	Group       string `json:"group"`
	Version     string `json:"version"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource"`
	Namespace   string `json:"namespace"`
	Name        string `json:"name"`
	DryRun      bool   `json:"dryRun"`
	// Object and Old are JSON, or empty.
	Object []byte `json:"-"`
	Old    []byte `json:"-"`
}

// User is who makes a write. A script finds its groups and extra empty, never absent.
type User struct {
	Username string              `json:"username"`
	UID      string              `json:"uid"`
	Groups   []string            `json:"groups"`
	Extra    map[string][]string `json:"extra"`
}

// Runner runs one Script, which has its defaults.
type Runner struct {
	Pool      *Pool
	Workspace int64
	Script    *keelsonv1.Script
	// Slow is as for Pool.Run.
	Slow func()
}

func (r Runner) run(ctx context.Context, function string, request any, object, old []byte) (*worker.Answer, error) {
	members, err := json.Marshal(request, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	return r.Pool.Run(ctx, Owner{r.Workspace, r.Script.Name}, &worker.Call{
		Source: r.Script.Spec.Source, Timeout: time.Duration(*r.Script.Spec.TimeoutSeconds) * time.Second,
		Function: function, Request: members, Object: object, Old: old,
	}, r.Slow)
}

// Check compiles the script and runs its top level. A *Failure says what is wrong with it.
func (r Runner) Check(ctx context.Context) error {
	answer, err := r.run(ctx, "", nil, nil, nil)
	if err != nil {
		return err
	}
	admits := answer.Defines(worker.Mutate) || answer.Defines(worker.Validate)
	switch hasRules := len(r.Script.Spec.Rules) > 0; {
	case len(answer.Defined) == 0:
		return &Failure{errors.New("it defines none of the functions mutate, validate and convert")}
	case hasRules && !admits:
		return &Failure{errors.New("the script has rules, but defines neither mutate nor validate")}
	case admits && !hasRules:
		return &Failure{ErrNoRules}
	}
	return nil
}

// Admit calls worker.Mutate or worker.Validate.
func (r Runner) Admit(ctx context.Context, function string, w Write) (*worker.Answer, error) {
	return r.run(ctx, function, w, w.Object, w.Old)
}

// Convert calls convert on an object's members, and returns those of the new object, which has the new apiVersion.
func (r Runner) Convert(ctx context.Context, object map[string]any, to schema.GroupVersion) (converted map[string]any, _ error) {
	data, err := jsonv1.Marshal(object)
	if err != nil {
		return nil, err
	}
	apiVersion, _ := object["apiVersion"].(string)
	answer, err := r.run(ctx, worker.Convert, map[string]string{"from": path.Base(apiVersion), "to": to.Version}, data, nil)
	switch {
	case err != nil:
		return nil, err
	case !answer.Defines(worker.Convert):
		return nil, &Failure{errors.New("it does not define the function convert")}
	case len(answer.Denials) > 0:
		return nil, &Failure{errors.New(answer.Denials[0].String())}
	case answer.Object != nil:
		data = answer.Object
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &converted); err != nil {
		return nil, &Failure{err}
	}
	converted["apiVersion"] = to.String()
	return converted, nil
}
