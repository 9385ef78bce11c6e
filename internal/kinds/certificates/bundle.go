package certificates

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

type bundle = v1.ClusterTrustBundle

const maxBundleBytes = 1 << 20

func trustBundles() *kind.Kind {
	names := kind.Names{GroupVersion: v1.SchemeGroupVersion, Kind: "ClusterTrustBundle", Plural: "clustertrustbundles"}
	return kind.Stored(names, kind.Rules[*bundle]{
		// The rest of what a name must be depends on the signer.
		ValidName: isPathSegment,
		Validate:  check.With(checkBundle),
		Fields:    map[string]func(*bundle) string{"spec.signerName": func(b *bundle) string { return b.Spec.SignerName }},
		Columns: []kind.Column[*bundle]{
			kind.NameColumn[*bundle](),
			{
				Name: "SignerName", Description: "The signer whose certificates the bundle verifies.",
				Cell: func(b *bundle, _ time.Time) any { return cmp.Or(b.Spec.SignerName, none) },
			},
		},
		Traits: quirk.Traits{UpdateNeedsVersion: true},
	})
}

func checkBundle(at check.At, b, old *bundle) {
	prefix := ""
	if signer := b.Spec.SignerName; signer != "" {
		at.Field("spec", "signerName").SignerName(signer)
		prefix = strings.ReplaceAll(signer, "/", ":") + ":"
	}
	if own, ok := strings.CutPrefix(b.Name, prefix); ok {
		at.Field("metadata", "name").Optional(own, content.IsDNS1123Subdomain)
	}
	if !strings.HasPrefix(b.Name, prefix) || prefix != "" && b.Name == prefix {
		at.Field("metadata", "name").Invalid(b.Name, fmt.Sprintf("must be its signer's %q and then a name", prefix))
	}
	if old != nil {
		at.Field("spec", "signerName").Immutable(b.Spec.SignerName, old.Spec.SignerName)
	}
	at, text := at.Field("spec", "trustBundle"), b.Spec.TrustBundle
	if at.MaxBytes(len(text), maxBundleBytes); len(text) <= maxBundleBytes {
		refuse(at, verifyAnchors(text))
	}
}

func verifyAnchors(text string) error {
	anchors, err := parseCertificates([]byte(text))
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for i, anchor := range anchors {
		if !anchor.BasicConstraintsValid || !anchor.IsCA {
			return fmt.Errorf("certificate %d is not that of a CA", i+1)
		}
		if seen[string(anchor.Raw)] {
			return fmt.Errorf("certificate %d repeats an earlier one", i+1)
		}
		seen[string(anchor.Raw)] = true
	}
	return nil
}
