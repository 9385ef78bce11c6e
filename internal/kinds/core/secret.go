package core

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

func secretKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "Secret", Plural: "secrets", Namespaced: true,
	}, kind.Rules[*corev1.Secret]{
		Default:  defaultSecret,
		Validate: check.With(checkSecret),
		Warn:     warnSecret,
		Columns: []kind.Column[*corev1.Secret]{
			kind.NameColumn[*corev1.Secret](),
			{
				Name: "Type", Description: "What the secret is for.",
				Cell: func(s *corev1.Secret, _ time.Time) any { return string(s.Type) },
			},
			{
				Name: "Data", Description: "The number of keys.",
				Cell: func(s *corev1.Secret, _ time.Time) any { return int64(len(s.Data)) },
			},
			kind.AgeColumn[*corev1.Secret](),
		},
		Fields: map[string]func(*corev1.Secret) string{
			"type": func(s *corev1.Secret) string { return string(s.Type) },
		},
	})
}

// defaultSecret also moves stringData, which is only ever input, into data.
func defaultSecret(s *corev1.Secret) {
	s.Type = cmp.Or(s.Type, corev1.SecretTypeOpaque)
	if s.Data == nil && len(s.StringData) > 0 {
		s.Data = make(map[string][]byte, len(s.StringData))
	}
	for key, value := range s.StringData {
		s.Data[key] = []byte(value)
	}
	s.StringData = nil
}

func checkSecret(at check.At, s, old *corev1.Secret) {
	at.Field("data").MaxBytes(checkEntries(at, "data", s.Data), corev1.MaxSecretSize)
	checkSecretType(at, s)
	if old == nil {
		return
	}
	at.Field("type").Immutable(s.Type, old.Type)
	if ptr.Deref(old.Immutable, false) {
		checkFrozen(at, "immutable", ptr.Deref(s.Immutable, false))
		checkFrozen(at, "data", maps.EqualFunc(s.Data, old.Data, bytes.Equal))
	}
}

// checkSecretType requires what the standard types promise to their readers. No message may quote a value.
func checkSecretType(at check.At, s *corev1.Secret) {
	entry := at.Field("data").Key
	has := func(key string) bool {
		_, ok := s.Data[key]
		return ok
	}
	needsJSON := func(key string) {
		if entry(key).Present(has(key)) && json.Unmarshal(s.Data[key], new(map[string]json.RawMessage)) != nil {
			entry(key).Invalid("<redacted>", "must be a JSON object")
		}
	}
	switch s.Type {
	case corev1.SecretTypeServiceAccountToken:
		const account = corev1.ServiceAccountNameKey
		at.Field("metadata", "annotations").Key(account).Present(s.Annotations[account] != "")
	case corev1.SecretTypeDockercfg:
		needsJSON(corev1.DockerConfigKey)
	case corev1.SecretTypeDockerConfigJson:
		needsJSON(corev1.DockerConfigJsonKey)
	case corev1.SecretTypeBasicAuth:
		either := has(corev1.BasicAuthUsernameKey) || has(corev1.BasicAuthPasswordKey)
		entry(corev1.BasicAuthUsernameKey).Present(either)
		entry(corev1.BasicAuthPasswordKey).Present(either)
	case corev1.SecretTypeSSHAuth:
		entry(corev1.SSHAuthPrivateKey).Present(len(s.Data[corev1.SSHAuthPrivateKey]) > 0)
	case corev1.SecretTypeTLS:
		entry(corev1.TLSCertKey).Present(has(corev1.TLSCertKey))
		entry(corev1.TLSPrivateKeyKey).Present(has(corev1.TLSPrivateKeyKey))
	}
}

func warnSecret(s, _ *corev1.Secret) []string {
	if s.Type != corev1.SecretTypeTLS {
		return nil
	}
	if _, err := tls.X509KeyPair(s.Data[corev1.TLSCertKey], s.Data[corev1.TLSPrivateKeyKey]); err != nil {
		return []string{err.Error()}
	}
	return nil
}
