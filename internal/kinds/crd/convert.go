package crd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/internal/webhook"
	"github.com/keelson-io/keelson/kind"
)

const (
	reviewKind = "ConversionReview"
	// A converter has this long for one review, and this much room for its answer.
	reviewTimeout     = 30 * time.Second
	reviewAnswerBytes = 32 << 20
)

// Converters are the ways to a definition's webhook or script, within the workspace that the definition is in.
type Converters struct {
	// Post is webhook.Client.Post.
	Post func(ctx context.Context, target webhook.Target, limits webhook.Limits, body []byte) ([]byte, error)
	// RunScript is script.Runner.Convert for the latest Script of a name, and ScriptRevision returns its revision.
	RunScript      func(ctx context.Context, name string, object map[string]any, to schema.GroupVersion) (map[string]any, error)
	ScriptRevision func(name string) int64
}

// converter brings objects into one version.
type converter struct {
	Converters
	to *kind.Kind
	// At most one of these is set, and neither for versions that differ in nothing but the fields that they have.
	hook   *v1.WebhookConversion
	script string
}

// review is a ConversionReview, which has one shape in both of its versions.
type review struct {
	metav1.TypeMeta
	Request  *reviewRequest  `json:"request,omitempty"`
	Response *reviewResponse `json:"response,omitempty"`
}

type reviewRequest struct {
	UID               types.UID        `json:"uid"`
	DesiredAPIVersion string           `json:"desiredAPIVersion"`
	Objects           []map[string]any `json:"objects"`
}

type reviewResponse struct {
	UID              types.UID        `json:"uid"`
	ConvertedObjects []map[string]any `json:"convertedObjects"`
	Result           metav1.Status    `json:"result"`
}

func (c converter) convert(ctx context.Context, objects []custom) ([]custom, error) {
	converted := make([]custom, len(objects))
	if c.hook == nil && c.script == "" {
		for i, obj := range objects {
			converted[i] = obj.DeepCopyObject().(custom)
			converted[i].SetGroupVersionKind(c.to.GroupVersionKind())
		}
		return converted, nil
	}
	who, ask := "webhook", c.ask
	if c.hook == nil {
		who, ask = fmt.Sprintf("script %q", c.script), c.run
	}
	answers, err := ask(ctx, objects)
	for i := 0; i < len(objects) && err == nil; i++ {
		if converted[i], err = c.accept(objects[i], answers[i]); err != nil {
			err = fmt.Errorf("it returned an invalid object for %q: %w", objects[i].Name, err)
		}
	}
	switch {
	case err == nil:
		return converted, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	// Users search for these first words.
	return nil, &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusInternalServerError,
		Message: fmt.Sprintf("conversion %s for %s failed: %v", who, objects[0].GroupVersionKind(), err),
	}}
}

// run calls the script once for each object, so that none can affect another.
func (c converter) run(ctx context.Context, objects []custom) (answers []map[string]any, err error) {
	answers = make([]map[string]any, len(objects))
	for i := 0; i < len(objects) && err == nil; i++ {
		members, metadata := whole(objects[i]), objects[i].ObjectMeta
		metadata.ManagedFields, members["metadata"] = nil, &metadata
		answers[i], err = c.RunScript(ctx, c.script, members, c.to.GroupVersion)
	}
	return answers, err
}

// ask sends one review, and returns as many objects as it was given.
func (c converter) ask(ctx context.Context, objects []custom) ([]map[string]any, error) {
	known := slices.IndexFunc(c.hook.ConversionReviewVersions, func(v string) bool { return v == "v1" || v == "v1beta1" })
	if known < 0 {
		return nil, errors.New("its conversionReviewVersions name neither v1 nor v1beta1")
	}
	version := c.hook.ConversionReviewVersions[known]
	sent := review{
		TypeMeta: metav1.TypeMeta{APIVersion: v1.GroupName + "/" + version, Kind: reviewKind},
		Request:  &reviewRequest{UID: uuid.NewUUID(), DesiredAPIVersion: c.to.APIVersion()},
	}
	for _, obj := range objects {
		members := whole(obj)
		members["metadata"] = &obj.ObjectMeta
		sent.Request.Objects = append(sent.Request.Objects, members)
	}
	body, err := json.Marshal(sent)
	if err != nil {
		return nil, err
	}
	limits := webhook.Limits{Timeout: reviewTimeout, AnswerBytes: reviewAnswerBytes}
	if body, err = c.Post(ctx, targetOf(c.hook.ClientConfig), limits, body); err != nil {
		return nil, err
	}
	return readAnswer(body, &sent, version == "v1")
}

// readAnswer checks the answer to a review. Only a strict one has to repeat the review's type and uid.
func readAnswer(body []byte, sent *review, strict bool) ([]map[string]any, error) {
	var got review
	if err := kjson.UnmarshalCaseSensitivePreserveInts(body, &got); err != nil {
		return nil, fmt.Errorf("its answer is no %s in JSON: %w", reviewKind, err)
	}
	switch answer := got.Response; {
	case strict && got.TypeMeta != sent.TypeMeta:
		return nil, fmt.Errorf("its answer has apiVersion %q and kind %q; it must repeat %q and %q",
			got.APIVersion, got.Kind, sent.APIVersion, sent.Kind)
	case answer == nil:
		return nil, errors.New("its answer has no response")
	case strict && answer.UID != sent.Request.UID:
		return nil, fmt.Errorf("its response.uid is %q; it must repeat the request's, %q", answer.UID, sent.Request.UID)
	case answer.Result.Status != metav1.StatusSuccess && answer.Result.Message != "":
		return nil, errors.New(answer.Result.Message)
	case answer.Result.Status != metav1.StatusSuccess:
		return nil, fmt.Errorf("its response.result.status is %q, not %q", answer.Result.Status, metav1.StatusSuccess)
	case len(answer.ConvertedObjects) != len(sent.Request.Objects):
		return nil, fmt.Errorf("it returned %d objects for %d", len(answer.ConvertedObjects), len(sent.Request.Objects))
	}
	return got.Response.ConvertedObjects, nil
}

// accept makes an object of what a converter returned for one. Of the metadata the converter may change labels
// and annotations, must keep what identifies the object, and has no say in the rest.
func (c converter) accept(original custom, members map[string]any) (custom, error) {
	got := unstructured.Unstructured{Object: members}
	if _, ok := members["metadata"].(map[string]any); !ok {
		return nil, errors.New("it has no metadata")
	}
	for _, fixed := range [...]struct{ name, got, want string }{
		{"apiVersion", got.GetAPIVersion(), c.to.APIVersion()},
		{"kind", got.GetKind(), c.to.Kind},
		{"metadata.name", got.GetName(), original.Name},
		{"metadata.namespace", got.GetNamespace(), original.Namespace},
		{"metadata.uid", string(got.GetUID()), string(original.UID)},
	} {
		if fixed.got != fixed.want {
			return nil, fmt.Errorf("its %s is %q, and must be %q", fixed.name, fixed.got, fixed.want)
		}
	}

	obj := &untyped.Object{ObjectMeta: *original.DeepCopy(), Fields: members}
	obj.SetGroupVersionKind(c.to.GroupVersionKind())
	var err error
	if obj.Labels, err = changedPairs(members, "labels", original.Labels, metavalidation.ValidateLabels); err != nil {
		return nil, err
	}
	if obj.Annotations, err = changedPairs(members, "annotations", original.Annotations, validation.ValidateAnnotations); err != nil {
		return nil, err
	}
	maps.DeleteFunc(members, isCommon)
	return obj, nil
}

// changedPairs returns an object's labels or annotations, which must be valid unless they are as they were.
func changedPairs(
	members map[string]any, name string, before map[string]string, validate func(map[string]string, *field.Path) field.ErrorList,
) (map[string]string, error) {
	if members["metadata"].(map[string]any)[name] == nil {
		return nil, nil
	}
	pairs, _, err := unstructured.NestedStringMap(members, "metadata", name)
	if err != nil || maps.Equal(pairs, before) {
		return pairs, err
	}
	return pairs, validate(pairs, field.NewPath("metadata", name)).ToAggregate()
}

func targetOf(config *v1.WebhookClientConfig) webhook.Target {
	target := webhook.Target{URL: ptr.Deref(config.URL, ""), CABundle: config.CABundle}
	if s := config.Service; s != nil {
		target.Service = &webhook.Service{Namespace: s.Namespace, Name: s.Name, Port: ptr.Deref(s.Port, 443), Path: ptr.Deref(s.Path, "")}
	}
	return target
}
