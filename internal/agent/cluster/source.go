package cluster

import (
	"context"
	"net/url"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/agent/inputs"
)

// Data implements inputs.Source.
func (l *Link) Data(ctx context.Context, resource, namespace, name string) (map[string][]byte, error) {
	path := "/api/v1/namespaces/" + namespace + "/" + resource + "/" + url.PathEscape(name)
	if resource == inputs.Secrets {
		var secret corev1.Secret
		err := l.Client.Get(ctx, path, &secret)
		return secret.Data, err
	}
	var configMap corev1.ConfigMap
	err := l.Client.Get(ctx, path, &configMap)
	return inputs.Entries(configMap.BinaryData, configMap.Data), err
}

// Token implements inputs.Source.
func (l *Link) Token(ctx context.Context, pod *corev1.Pod, asked *corev1.ServiceAccountTokenProjection) (string, time.Time, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: asked.ExpirationSeconds,
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	if asked.Audience != "" {
		request.Spec.Audiences = []string{asked.Audience}
	}
	err := l.Client.Post(ctx, "/api/v1/namespaces/"+pod.Namespace+"/serviceaccounts/"+pod.Spec.ServiceAccountName+"/token", request, request)
	return request.Status.Token, request.Status.ExpirationTimestamp.Time, err
}

// Services implements inputs.Source.
func (l *Link) Services(ctx context.Context, namespace string) ([]corev1.Service, error) {
	var list corev1.ServiceList
	err := l.Client.Get(ctx, "/api/v1/namespaces/"+namespace+"/services", &list)
	return list.Items, err
}
