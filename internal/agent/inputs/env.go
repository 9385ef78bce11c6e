package inputs

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// environment is a container's variables.
type environment map[string]string

func (e environment) list() (list []string) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		list = append(list, name+"="+e[name])
	}
	return list
}

// maxExpandedBytes is beyond what Linux passes to a program in one string. Each variable can double the one before.
const maxExpandedBytes = 1 << 20

// expand replaces each $(NAME) that is defined with its value, and $$ with $. All else stays as it is.
func (e environment) expand(text string) (string, error) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "$")
		if out.WriteString(before); out.Len() > maxExpandedBytes {
			return "", fmt.Errorf("with its variables expanded, a text has more than %d bytes", maxExpandedBytes)
		}
		switch end := strings.IndexByte(after, ')'); {
		case !found:
			return out.String(), nil
		case strings.HasPrefix(after, "(") && end > 0:
			value, defined := e[after[1:end]]
			if !defined {
				value = "$" + after[:end+1]
			}
			out.WriteString(value)
			text = after[end+1:]
		default:
			out.WriteByte('$')
			text = strings.TrimPrefix(after, "$")
		}
	}
}

func (e environment) expandAll(texts []string) (expanded []string, err error) {
	expanded = make([]string, len(texts))
	for i := 0; i < len(texts) && err == nil; i++ {
		expanded[i], err = e.expand(texts[i])
	}
	return expanded, err
}

// environment resolves a container's variables. A later source wins: Services, then envFrom, then env.
func (s *Store) environment(ctx context.Context, pod *corev1.Pod, c *corev1.Container) (environment, error) {
	env, err := s.serviceLinks(ctx, pod)
	if err != nil {
		return nil, err
	}
	for _, from := range c.EnvFrom {
		var data map[string][]byte
		if ref := from.ConfigMapRef; ref != nil {
			data, err = s.data(ctx, pod, ConfigMaps, ref.Name, ref.Optional)
		} else if ref := from.SecretRef; ref != nil {
			data, err = s.data(ctx, pod, Secrets, ref.Name, ref.Optional)
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			env[from.Prefix+key] = string(value)
		}
	}
	for _, v := range c.Env {
		if err := s.define(ctx, env, pod, c, v); err != nil {
			return nil, fmt.Errorf("the variable %s: %w", v.Name, err)
		}
	}
	return env, nil
}

func (s *Store) define(ctx context.Context, env environment, pod *corev1.Pod, c *corev1.Container, v corev1.EnvVar) (err error) {
	fromKey := func(resource, name, key string, optional *bool) error {
		data, err := s.data(ctx, pod, resource, name, optional)
		if value, found := data[key]; found {
			env[v.Name] = string(value)
		} else if err == nil && !isSet(optional) {
			err = noSuchKey(resource, name, key)
		}
		return err
	}
	switch from := v.ValueFrom; {
	case from == nil:
		env[v.Name], err = env.expand(v.Value)
	case from.FieldRef != nil:
		env[v.Name], err = field(pod, from.FieldRef.FieldPath)
	case from.ResourceFieldRef != nil:
		env[v.Name], err = s.amount(pod, c, from.ResourceFieldRef)
	case from.ConfigMapKeyRef != nil:
		err = fromKey(ConfigMaps, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key, from.ConfigMapKeyRef.Optional)
	case from.SecretKeyRef != nil:
		err = fromKey(Secrets, from.SecretKeyRef.Name, from.SecretKeyRef.Key, from.SecretKeyRef.Optional)
	}
	return err
}

// serviceLinks returns the variables that name the server and the Services of the Pod's namespace.
func (s *Store) serviceLinks(ctx context.Context, pod *corev1.Pod) (environment, error) {
	env := environment{}
	if isSet(pod.Spec.EnableServiceLinks) {
		e, err := s.fetch(ctx, "services", func(ctx context.Context) (entry, error) {
			services, err := s.node.Source.Services(ctx, pod.Namespace)
			links := map[string][]byte{}
			for i := range services {
				link(&services[i], func(name, value string) { links[name] = []byte(value) })
			}
			return entry{Data: links}, err
		})
		if err != nil {
			return nil, fmt.Errorf("list the Services: %w", err)
		}
		for name, value := range e.Data {
			env[name] = string(value)
		}
	}
	// The agent routes no Service, so Pods are told the address that it uses itself.
	if port, err := strconv.ParseInt(s.node.ServerPort, 10, 32); err == nil {
		server := &corev1.Service{Spec: corev1.ServiceSpec{
			ClusterIP: s.node.ServerHost, Ports: []corev1.ServicePort{{Name: "https", Port: int32(port), Protocol: corev1.ProtocolTCP}},
		}}
		server.Name = "kubernetes"
		link(server, func(name, value string) { env[name] = value })
	}
	return env, nil
}

func link(service *corev1.Service, set func(name, value string)) {
	address := service.Spec.ClusterIP
	if address == "" || address == corev1.ClusterIPNone {
		return
	}
	upper := func(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
	prefix := upper(service.Name)
	set(prefix+"_SERVICE_HOST", address)
	for i, p := range service.Spec.Ports {
		port, protocol := strconv.Itoa(int(p.Port)), strings.ToLower(string(p.Protocol))
		url := protocol + "://" + net.JoinHostPort(address, port)
		if i == 0 {
			set(prefix+"_SERVICE_PORT", port)
			set(prefix+"_PORT", url)
		}
		if p.Name != "" {
			set(prefix+"_SERVICE_PORT_"+upper(p.Name), port)
		}
		for suffix, value := range map[string]string{"": url, "_PROTO": protocol, "_PORT": port, "_ADDR": address} {
			set(prefix+"_PORT_"+port+"_"+upper(protocol)+suffix, value)
		}
	}
}
