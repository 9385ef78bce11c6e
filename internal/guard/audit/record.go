package audit

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/uuid"
	auditinternal "k8s.io/apiserver/pkg/apis/audit"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// The limits on an event. Anyone can cause one, with texts of their own choice.
const (
	// MaxObjectBytes is the size of the largest object, or list, that an event holds.
	MaxObjectBytes = 16 << 20
	maxTextBytes   = 4096
	maxIDBytes     = 128
	maxSources     = 16
)

// Record gathers what is known of one request, and writes it at each stage. One goroutine uses it.
type Record struct {
	log    *Log
	config audit.RequestAuditConfig
	event  auditv1.Event
	// confidential is set if the request's objects hold a token or the values of a Secret.
	confidential bool
	// authorized is set once the request has got past authorization, to rules that could quote its objects.
	authorized bool
}

// ID returns what a request goes by in the log: the client's own choice, if it has made one.
func ID(r *http.Request) string {
	if given := r.Header.Get(auditv1.HeaderAuditID); given != "" && len(given) <= maxIDBytes {
		return given
	}
	return string(uuid.NewUUID())
}

// Begin returns the record of a request, or nil if the policy wants none. The user of the attributes is the
// one who signed in, and nil if no one did.
func (l *Log) Begin(r *http.Request, id string, a authorizer.Attributes, received time.Time) *Record {
	config := l.policy.EvaluatePolicyRule(a)
	if config.Level == auditinternal.LevelNone {
		return nil
	}
	rec := &Record{log: l, config: config}
	rec.event = auditv1.Event{
		TypeMeta: metav1.TypeMeta{Kind: "Event", APIVersion: auditv1.SchemeGroupVersion.String()},
		Level:    auditv1.Level(config.Level), AuditID: types.UID(id), RequestReceivedTimestamp: metav1.NewMicroTime(received),
	}
	e := &rec.event
	e.RequestURI, e.Verb, e.UserAgent = rec.clip(redactQuery(r.URL.RequestURI())), rec.clip(a.GetVerb()), rec.clip(r.UserAgent())
	// Only the last address is the connection's. The others are what the client says.
	sources := utilnet.SourceIPs(r)
	for _, source := range sources[max(0, len(sources)-maxSources):] {
		e.SourceIPs = append(e.SourceIPs, source.String())
	}
	if a.IsResourceRequest() {
		rec.Concerns(a)
	}
	if who := a.GetUser(); who != nil {
		e.User = *describe(who)
		rec.write(auditv1.StageRequestReceived, received)
	}
	return rec
}

// Concerns notes the object that the request is about.
func (r *Record) Concerns(a authorizer.Attributes) {
	r.confidential = isConfidential(a)
	r.event.ObjectRef = &auditv1.ObjectReference{
		APIGroup: r.clip(a.GetAPIGroup()), APIVersion: r.clip(a.GetAPIVersion()), Resource: r.clip(a.GetResource()),
		Subresource: r.clip(a.GetSubresource()), Namespace: r.clip(a.GetNamespace()), Name: r.clip(a.GetName()),
	}
}

func describe(who user.Info) *authenticationv1.UserInfo {
	info := &authenticationv1.UserInfo{
		Username: who.GetName(), UID: who.GetUID(), Groups: who.GetGroups(), Extra: map[string]authenticationv1.ExtraValue{},
	}
	for key, values := range who.GetExtra() {
		info.Extra[key] = values
	}
	return info
}

func (r *Record) clip(text string) string {
	if len(text) <= maxTextBytes {
		return text
	}
	r.Truncated()
	return strings.ToValidUTF8(text[:maxTextBytes], "")
}

// Truncated notes that something was too large for the event.
func (r *Record) Truncated() { r.annotate("audit.k8s.io/truncated", "true") }

func (r *Record) annotate(key, value string) {
	if r.event.Annotations == nil {
		r.event.Annotations = map[string]string{}
	}
	r.event.Annotations[key] = value
}

// Impersonated notes whom the request acts as.
func (r *Record) Impersonated(who user.Info) { r.event.ImpersonatedUser = describe(who) }

// Decided notes the outcome of authorization.
func (r *Record) Decided(allowed bool, reason string) {
	decision := "forbid"
	if r.authorized = allowed; allowed {
		decision = "allow"
	}
	r.annotate("authorization.k8s.io/decision", decision)
	r.annotate("authorization.k8s.io/reason", reason)
}

// Annotated adds what admission has noted. That may quote the object, and it cannot replace the server's own notes.
func (r *Record) Annotated(annotations map[string]string) {
	for key, value := range annotations {
		if r.confidential {
			value = redacted
		}
		if _, taken := r.event.Annotations[key]; !taken {
			r.annotate(key, value)
		}
	}
}

// InPast notes the part of the request's path that names a moment. It comes before InWorkspace.
func (r *Record) InPast(prefix string) { r.event.RequestURI = r.clip(prefix + r.event.RequestURI) }

// InWorkspace notes that the request is for a workspace below the root, and whether the caller's credential is the root's.
// Whoever administers a workspace can go by any name there.
func (r *Record) InWorkspace(name string, visitor bool) {
	r.event.RequestURI = r.clip("/clusters/" + name + r.event.RequestURI)
	r.annotate("keelson.dev/workspace", r.clip(name))
	if visitor {
		r.annotate("keelson.dev/credential", "root")
	}
}

// Received takes the request's body, as JSON.
func (r *Record) Received(body []byte) {
	if !json.Valid(body) {
		return
	}
	if verb := r.event.Verb; verb == "create" || verb == "update" {
		var object struct {
			Metadata struct{ Name, UID, ResourceVersion string }
		}
		_ = json.Unmarshal(body, &object) // What has the wrong type is left out.
		ref, meta := r.event.ObjectRef, object.Metadata
		ref.UID, ref.ResourceVersion = types.UID(r.clip(meta.UID)), r.clip(meta.ResourceVersion)
		r.Named(meta.Name)
	}
	if r.config.Level.GreaterOrEqual(auditinternal.LevelRequest) {
		r.event.RequestObject = r.object(body)
	}
}

// Named notes the name of the object, for a request whose path has none.
func (r *Record) Named(name string) {
	r.event.ObjectRef.Name = cmp.Or(r.event.ObjectRef.Name, r.clip(name))
}

// WantsAnswer reports whether Answered has any use for an object.
func (r *Record) WantsAnswer() bool {
	return r.event.ObjectRef != nil && r.config.Level.GreaterOrEqual(auditinternal.LevelRequestResponse)
}

// Answered takes the answer's object or list, as JSON.
func (r *Record) Answered(body []byte) { r.event.ResponseObject = r.object(body) }

// AnsweredStatus takes an answer that is a Status.
func (r *Record) AnsweredStatus(status *metav1.Status) {
	status = status.DeepCopy()
	status.Message = r.clip(status.Message)
	if details := status.Details; details != nil {
		details.Name, details.Kind, details.Group = r.clip(details.Name), r.clip(details.Kind), r.clip(details.Group)
	}
	if r.confidential && r.authorized && !slices.Contains([]string{"get", "list", "watch"}, r.event.Verb) {
		redactStatus(status)
	}
	if r.WantsAnswer() {
		if body, err := json.Marshal(status); err == nil {
			r.event.ResponseObject = &runtime.Unknown{Raw: body, ContentType: runtime.ContentTypeJSON}
		}
	}
	status.TypeMeta = metav1.TypeMeta{}
	r.event.ResponseStatus = status
}

func (r *Record) object(body []byte) *runtime.Unknown {
	if body = redactJSON(body, r.confidential, r.config.OmitManagedFields); body == nil {
		return nil
	}
	return &runtime.Unknown{Raw: body, ContentType: runtime.ContentTypeJSON}
}

// Started writes that an answer which will take long has begun.
func (r *Record) Started(code int) { r.answer(auditv1.StageResponseStarted, code) }

// Completed writes that the answer has been given.
func (r *Record) Completed(code int) {
	// Readers know a failed sign-in as one event of this stage.
	if code == http.StatusUnauthorized && r.event.User.Username == "" {
		r.Started(code)
		return
	}
	r.answer(auditv1.StageResponseComplete, code)
}

// Panicked writes that a fault of the server has ended the request.
func (r *Record) Panicked() { r.answer(auditv1.StagePanic, http.StatusInternalServerError) }

func (r *Record) answer(stage auditv1.Stage, code int) {
	if r.event.ResponseStatus == nil {
		r.event.ResponseStatus = &metav1.Status{}
	}
	r.event.ResponseStatus.Code = int32(code)
	r.write(stage, r.log.now())
}

func (r *Record) write(stage auditv1.Stage, at time.Time) {
	if !slices.Contains(r.config.OmitStages, auditinternal.Stage(stage)) {
		r.event.Stage, r.event.StageTimestamp = stage, metav1.NewMicroTime(at)
		r.log.write(&r.event)
	}
}
