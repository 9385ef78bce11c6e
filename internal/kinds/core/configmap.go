package core

import (
	"bytes"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

const frozen = "cannot be changed once `immutable` is true"

func configMapKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "ConfigMap", Plural: "configmaps", Namespaced: true,
		ShortNames: []string{"cm"},
	}, kind.Rules[*corev1.ConfigMap]{
		Validate: check.With(checkConfigMap),
		Columns: []kind.Column[*corev1.ConfigMap]{
			kind.NameColumn[*corev1.ConfigMap](),
			{
				Name: "Data", Description: "The number of keys.",
				Cell: func(m *corev1.ConfigMap, _ time.Time) any { return int64(len(m.Data) + len(m.BinaryData)) },
			},
			kind.AgeColumn[*corev1.ConfigMap](),
		},
	})
}

func checkConfigMap(at check.At, m, old *corev1.ConfigMap) {
	if size := checkEntries(at, "data", m.Data) + checkEntries(at, "binaryData", m.BinaryData); size > corev1.MaxSecretSize {
		at.Field("").MaxBytes(size, corev1.MaxSecretSize)
	}
	for key := range m.BinaryData {
		if _, twice := m.Data[key]; twice {
			at.Field("data").Key(key).Invalid(key, "is also a key of binaryData")
		}
	}
	if old == nil || !ptr.Deref(old.Immutable, false) {
		return
	}
	checkFrozen(at, "immutable", ptr.Deref(m.Immutable, false))
	checkFrozen(at, "data", maps.Equal(m.Data, old.Data))
	checkFrozen(at, "binaryData", maps.EqualFunc(m.BinaryData, old.BinaryData, bytes.Equal))
}

func checkFrozen(at check.At, field string, unchanged bool) {
	if !unchanged {
		at.Field(field).Forbidden(frozen)
	}
}

// checkEntries requires keys that can be names of files, and returns the size of the values.
func checkEntries[V string | []byte](at check.At, field string, entries map[string]V) (size int) {
	for key, value := range entries {
		size += len(value)
		if !plainKey(key) {
			at.Field(field).Key(key).Is(key, validation.IsConfigMapKey)
		}
	}
	return size
}

// plainKey recognises nearly all valid keys, for a fraction of what the regular expression in IsConfigMapKey costs.
func plainKey(key string) bool {
	if key == "" || key[0] == '.' || len(key) > validation.DNS1123SubdomainMaxLength {
		return false
	}
	for _, c := range []byte(key) {
		switch {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == '-', c == '_', c == '.':
		default:
			return false
		}
	}
	return true
}
