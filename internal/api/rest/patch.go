package rest

import (
	"context"
	"encoding/json"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/api/patch"
	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/kind"
)

func (s *Service) patch(ctx context.Context, r *Request) (Answer, error) {
	accepted := []string{string(types.JSONPatchType), string(types.MergePatchType), string(types.ApplyYAMLPatchType)}
	if !r.Endpoint.Kind.JSONOnly {
		accepted = append(accepted, string(types.StrategicMergePatchType))
	}
	if !slices.Contains(accepted, r.mediaType()) {
		return Answer{}, unsupportedMediaType(r.ContentType, accepted...)
	}
	patchType, encoding := types.PatchType(r.mediaType()), codec.JSON
	isApply := patchType == types.ApplyYAMLPatchType
	if isApply {
		encoding = codec.YAML
	}
	var given metav1.PatchOptions
	if err := metav1.Convert_url_Values_To_v1_PatchOptions(&r.Query, &given, nil); err != nil {
		return Answer{}, badQuery(err)
	}
	if err := invalidOptions("PatchOptions", metavalidation.ValidatePatchOptions(&given, patchType)); err != nil {
		return Answer{}, err
	}
	options := writeOptions{dryRun: len(given.DryRun) > 0, manager: r.manager(given.FieldManager), validation: given.FieldValidation}
	in, err := r.read(encoding)
	if err != nil {
		return Answer{}, err
	}

	return s.transact(ctx, r, options.dryRun, func(w *write) (Answer, error) {
		return w.change(isApply, func(w *write, current render.Item) (kind.Object, error) {
			if isApply {
				return w.applied(current, in, options, given.Force != nil && *given.Force)
			}
			return w.patched(current, patchType, in, options)
		})
	})
}

func (w *write) patched(current render.Item, patchType types.PatchType, in codec.Input, options writeOptions) (kind.Object, error) {
	buffer := encodeBuffers.Get().(*[]byte)
	defer encodeBuffers.Put(buffer)
	before, err := render.Renderer{Endpoint: w.request.Endpoint}.AppendObject((*buffer)[:0], current)
	if err != nil {
		return nil, err
	}
	*buffer = before

	var after []byte
	switch patchType {
	case types.JSONPatchType:
		after, err = patch.JSON(before, in.Data)
	case types.MergePatchType:
		after, err = patch.Merge(before, in.Data)
	default:
		after, err = patch.Strategic(before, in.Data, current.Value)
	}
	// A library merges the strategic kind, and one parses all.
	if apierrors.IsBadRequest(err) && w.request.Confidential() && (patchType == types.StrategicMergePatchType || !json.Valid(in.Data)) {
		return nil, badRequest("the patch cannot be applied: %v", errUnquotable)
	}
	if err != nil {
		return nil, err
	}
	obj, err := w.decodeAs(codec.Input{Data: after}, options, in.RepeatedKeys())
	if err != nil {
		return nil, invalid(schema.GroupKind{}, "", field.ErrorList{field.Invalid(field.NewPath("patch"), field.OmitValueType{}, err.Error())})
	}
	return obj, w.track(obj, current.Value.(kind.Object), options)
}

func (w *write) applied(current render.Item, in codec.Input, options writeOptions, force bool) (kind.Object, error) {
	config, flaws, err := in.DecodeMap()
	if err = w.request.discreet(err); err == nil {
		err = w.weigh(flaws, options)
	}
	if body := w.request.Endpoint.Body; err == nil && body.Definition == nil {
		// The merge reads the map, so that is what is checked, with its escapes undone.
		if in.Data, err = codec.AppendJSON(nil, config); err == nil {
			err = in.CheckQuantities(body.New())
		}
	}
	if err != nil {
		return nil, badRequest("the configuration to apply cannot be read: %v", err)
	}
	tracker, err := w.request.Endpoint.Tracker()
	if err != nil {
		return nil, err
	}
	live, _ := current.Value.(kind.Object)
	obj, err := tracker.Apply(w.call.Context, live, config, options.manager, force)
	if apierrors.IsBadRequest(err) && w.request.Confidential() {
		return nil, badRequest("the configuration cannot be applied: %v", w.request.unfit(codec.Input{Data: in.Data}))
	}
	if custom, ok := obj.(*untyped.Object); ok {
		// The merge has refused unknown fields, but for those within an embedded object's metadata.
		if _, err := w.call.Kind.Definition.Prune(custom); err != nil {
			return nil, badRequest("%v", err)
		}
	}
	return obj, err
}
