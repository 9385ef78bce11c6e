package main

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Each object holds its serial once, as plain text in both encodings. So an answer can be checked, and
// a list counted, by searching it: decoding would take CPU from the server.
const (
	serialPrefix = "serial="
	serialDigits = 7
	mostObjects  = 1_000_000
)

// shards is the number of values of the Pods' label "shard".
const shards = 100

func serial(i int) string      { return fmt.Sprintf("%s%0*d", serialPrefix, serialDigits, i) }
func objectName(i int) string  { return fmt.Sprintf("web-%07d", i) }
func shard(i int) string       { return fmt.Sprintf("shard-%03d", i%shards) }
func containerID(i int) string { return fmt.Sprintf("containerd://%064d", i) }

func podIP(i int) string { return fmt.Sprintf("10.%d.%d.%d", 128+i>>16, byte(i>>8), byte(i)) }

func core(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func namespaceWithAccount(name string) (*corev1.Namespace, *corev1.ServiceAccount) {
	return &corev1.Namespace{TypeMeta: core("Namespace"), ObjectMeta: metav1.ObjectMeta{Name: name}},
		&corev1.ServiceAccount{TypeMeta: core("ServiceAccount"), ObjectMeta: metav1.ObjectMeta{Name: "default"}}
}

// configMap has 1 KB of data.
func configMap(i int) *corev1.ConfigMap {
	var text strings.Builder
	text.WriteString(serial(i))
	for line := 0; text.Len() < 1024; line++ {
		fmt.Fprintf(&text, "\nsetting.%d = %x", line, uint32(i+line+1)*2654435761)
	}
	return &corev1.ConfigMap{
		TypeMeta:   core("ConfigMap"),
		ObjectMeta: metav1.ObjectMeta{Name: objectName(i), Labels: map[string]string{"app": "web"}},
		Data:       map[string]string{"app.properties": text.String()[:1024]},
	}
}

// pod comes to about 3.8 KB of JSON once it has its defaults, its token volume and its managed fields.
func pod(i int) *corev1.Pod {
	probe := func(path string) *corev1.Probe {
		action := &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("http")}
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: action}}
	}
	ownName := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}
	container := corev1.Container{
		Name:  "web",
		Image: "registry.example.com/shop/web:1.42.0",
		Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
		Env: []corev1.EnvVar{
			{Name: "INSTANCE", Value: serial(i)},
			{Name: "LOG_LEVEL", Value: "info"},
			{Name: "POD_NAME", ValueFrom: ownName},
		},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("128Mi")},
			Limits:   corev1.ResourceList{"memory": resource.MustParse("256Mi")},
		},
		LivenessProbe:  probe("/livez"),
		ReadinessProbe: probe("/readyz"),
		VolumeMounts:   []corev1.VolumeMount{{Name: "config", MountPath: "/etc/web"}},
	}
	config := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "web"}}
	return &corev1.Pod{
		TypeMeta:   core("Pod"),
		ObjectMeta: metav1.ObjectMeta{Name: objectName(i), Labels: map[string]string{"app": "web", "shard": shard(i)}},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{container},
			Volumes:    []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: config}}},
		},
	}
}

// statusPatch reports, as a kubelet would, that Pod i is running a container.
func statusPatch(i int, container string) []byte {
	const at = `"2026-01-02T03:04:05Z"`
	return fmt.Appendf(nil, `{"status":{"phase":"Running","startTime":`+at+`,"podIP":%[1]q,"podIPs":[{"ip":%[1]q}],`+
		`"conditions":[{"type":"Ready","status":"True","lastTransitionTime":`+at+`}],`+
		`"containerStatuses":[{"name":"web","ready":true,"restartCount":0,"image":"registry.example.com/shop/web:1.42.0",`+
		`"imageID":"","containerID":%[2]q,"state":{"running":{"startedAt":`+at+`}}}]}}`,
		podIP(i), container)
}
