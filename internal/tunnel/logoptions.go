package tunnel

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// IsSet reads a boolean parameter, which is true for anything but absence, "0" and "false".
func IsSet(query url.Values, name string) bool {
	return query.Has(name) && query.Get(name) != "0" && !strings.EqualFold(query.Get(name), "false")
}

// LogOptions reads the query of a request for a Pod's log, which is the same at the server and at the node.
func LogOptions(pod string, query url.Values) (*corev1.PodLogOptions, error) {
	var unreadable error
	var invalid field.ErrorList
	number := func(name string, least int64, rule string) *int64 {
		if !query.Has(name) {
			return nil
		}
		value, err := strconv.ParseInt(query.Get(name), 10, 64)
		if unreadable = errors.Join(unreadable, err); value < least {
			invalid = append(invalid, field.Invalid(field.NewPath(name), value, rule))
		}
		return &value
	}
	o := &corev1.PodLogOptions{
		Container: query.Get("container"), Follow: IsSet(query, "follow"), Previous: IsSet(query, "previous"),
		Timestamps: IsSet(query, "timestamps"), InsecureSkipTLSVerifyBackend: IsSet(query, "insecureSkipTLSVerifyBackend"),
		TailLines:    number("tailLines", 0, "must be greater than or equal to 0"),
		LimitBytes:   number("limitBytes", 1, "must be greater than 0"),
		SinceSeconds: number("sinceSeconds", 1, "must be greater than 0"),
	}
	if text := query.Get("sinceTime"); text != "" {
		since, err := time.Parse(time.RFC3339, text)
		o.SinceTime, unreadable = &metav1.Time{Time: since}, errors.Join(unreadable, err)
	}
	if unreadable != nil {
		return nil, apierrors.NewBadRequest(unreadable.Error())
	}
	if o.SinceSeconds != nil && o.SinceTime != nil {
		invalid = append(invalid, field.Forbidden(field.NewPath(""), "at most one of `sinceTime` or `sinceSeconds` may be specified"))
	}
	// Clients that default this field send "All". To split the streams is an alpha feature.
	if stream := query.Get("stream"); stream != "" && stream != corev1.LogStreamAll {
		invalid = append(invalid, field.Forbidden(field.NewPath("stream"), "may not be specified"))
	}
	if len(invalid) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "PodLogOptions"}, pod, invalid)
	}
	return o, nil
}
