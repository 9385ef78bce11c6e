package kindserver

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/api/delegate"
	"github.com/keelson-io/keelson/internal/api/httpapi"
	"github.com/keelson-io/keelson/kind"
)

// maxReviewBytes has room for a full review that ends with the largest object.
const maxReviewBytes = 16 << 20

// conversion is the webhook by which Keelson shows the past, and shows admission a write, in any version.
func conversion(kinds []*kind.Kind) httpapi.Path {
	serve := func(w http.ResponseWriter, r *http.Request, _ httpapi.Caller) error {
		var review v1.ConversionReview
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReviewBytes)).Decode(&review); err != nil || review.Request == nil {
			return apierrors.NewBadRequest(fmt.Sprintf("the body is no ConversionReview of at most %d bytes", maxReviewBytes))
		}
		answer := &v1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
		for _, obj := range review.Request.Objects {
			converted, err := convert(r.Context(), kinds, obj.Raw, review.Request.DesiredAPIVersion)
			if err != nil {
				answer.ConvertedObjects, answer.Result = nil, metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
				break
			}
			answer.ConvertedObjects = append(answer.ConvertedObjects, runtime.RawExtension{Raw: converted})
		}
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(v1.ConversionReview{TypeMeta: review.TypeMeta, Response: answer})
	}
	return httpapi.Path{Pattern: delegate.ConvertPath, Methods: []string{http.MethodPost}, Serve: serve}
}

func convert(ctx context.Context, kinds []*kind.Kind, data []byte, apiVersion string) ([]byte, error) {
	var given metav1.TypeMeta
	in, err := codec.Read(data, codec.JSON)
	if err == nil {
		err = json.Unmarshal(data, &given)
	}
	if err != nil {
		return nil, err
	}
	find := func(apiVersion string) int {
		return slices.IndexFunc(kinds, func(k *kind.Kind) bool { return k.Do == nil && k.Kind == given.Kind && k.APIVersion() == apiVersion })
	}
	from, to := find(given.APIVersion), find(apiVersion)
	if from < 0 || to < 0 {
		return nil, fmt.Errorf("there is no %.100q in both %.100q and %.100q", given.Kind, given.APIVersion, apiVersion)
	}
	obj := kinds[from].New()
	if _, err := in.Decode(obj); err != nil {
		return nil, err
	}
	if obj, err = kind.Convert(ctx, obj, kinds[from], kinds[to]); err != nil {
		return nil, err
	}
	return codec.AppendJSON(nil, obj)
}
