package core

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

func serviceAccountKind(token *kind.Kind) *kind.Kind {
	var actions []*kind.Kind
	if token != nil {
		actions = append(actions, token)
	}
	return kind.Stored(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "ServiceAccount", Plural: "serviceaccounts", Namespaced: true,
		ShortNames: []string{"sa"},
	}, kind.Rules[*corev1.ServiceAccount]{
		Prepare: func(_ *kind.Call, account, _ *corev1.ServiceAccount) error {
			// An account's secrets are always in its own namespace, so the name is all that is kept.
			for i, secret := range account.Secrets {
				account.Secrets[i] = corev1.ObjectReference{Name: secret.Name}
			}
			return nil
		},
		Warn:    warnServiceAccount,
		Actions: actions,
		Columns: []kind.Column[*corev1.ServiceAccount]{
			kind.NameColumn[*corev1.ServiceAccount](),
			{
				Name: "Secrets", Description: "The number of secrets that the account lists.",
				Cell: func(account *corev1.ServiceAccount, _ time.Time) any { return int64(len(account.Secrets)) },
			},
			kind.AgeColumn[*corev1.ServiceAccount](),
		},
		Traits: quirk.Traits{DeleteReturnsObject: true},
	})
}

func warnServiceAccount(account, old *corev1.ServiceAccount) []string {
	const enforce = "kubernetes.io/enforce-mountable-secrets"
	if !metav1.HasAnnotation(account.ObjectMeta, enforce) || old != nil && metav1.HasAnnotation(old.ObjectMeta, enforce) {
		return nil
	}
	return []string{"metadata.annotations[" + enforce + "]: deprecated; keep secrets apart with namespaces instead"}
}
