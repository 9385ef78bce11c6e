package volume

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

func defaultPersistentSource(s *corev1.PersistentVolumeSource) {
	DefaultSource(&corev1.VolumeSource{HostPath: s.HostPath, AzureDisk: s.AzureDisk})
	if v := s.ISCSI; v != nil {
		defaultISCSI(&v.ISCSIInterface)
	}
	if v := s.RBD; v != nil {
		defaultRBD(&v.RBDPool, &v.RadosUser, &v.Keyring)
	}
	if v := s.ScaleIO; v != nil {
		defaultScaleIO(&v.StorageMode, &v.FSType)
	}
}

// source is one of the places where a PersistentVolume's data can be.
type source struct {
	// name is the field as errors spell it, which is its name in Go but for case.
	name string
	// mountOptions says that it honours the annotation for them; retired, that no kubelet can mount it any more.
	mountOptions, retired bool
}

// in returns the source's field.
func (s source) in(sources *corev1.PersistentVolumeSource) reflect.Value {
	return reflect.ValueOf(sources).Elem().FieldByNameFunc(func(name string) bool { return strings.EqualFold(name, s.name) })
}

// sourcesOf returns the sources that are set. Of several, the first is the one that counts.
func sourcesOf(sources *corev1.PersistentVolumeSource) []source {
	return slices.DeleteFunc([]source{
		{name: "hostPath"},
		{name: "gcePersistentDisk", mountOptions: true},
		{name: "awsElasticBlockStore", mountOptions: true},
		{name: "glusterfs", mountOptions: true, retired: true},
		{name: "flocker"},
		{name: "nfs", mountOptions: true},
		{name: "rbd", mountOptions: true, retired: true},
		{name: "quobyte", mountOptions: true},
		{name: "cephFS", mountOptions: true, retired: true},
		{name: "iscsi", mountOptions: true},
		{name: "cinder", mountOptions: true},
		{name: "fc"},
		{name: "flexVolume"},
		{name: "azureFile", mountOptions: true},
		{name: "vsphereVolume", mountOptions: true},
		{name: "photonPersistentDisk", mountOptions: true, retired: true},
		{name: "portworxVolume"},
		{name: "azureDisk", mountOptions: true},
		{name: "scaleIO", retired: true},
		{name: "local"},
		{name: "storageos", retired: true},
		{name: "csi"},
	}, func(s source) bool { return s.in(sources).IsNil() })
}

// checkPersistentSource requires exactly one source, and a valid one. name is the volume's.
func checkPersistentSource(at check.At, name string, spec *corev1.PersistentVolumeSpec) {
	s := &spec.PersistentVolumeSource
	sources := sourcesOf(s)
	if len(sources) == 0 {
		at.Required("a source for the volume, such as csi")
		return
	}
	// Only the first is looked into, except that kube-apiserver lets flexVolume stand beside an earlier one.
	s = new(*s)
	for _, extra := range sources[1:] {
		if extra.name != "flexVolume" {
			at.Field(extra.name).Forbidden("a volume has only one source, and " + sources[0].name + " is already set")
			extra.in(s).SetZero()
		}
	}
	CheckSource(at, asInPod(s))
	ifSet(at, "csi", s.CSI, checkCSI)
	if s.Local != nil {
		at.Field("local", "path").Needs(s.Local.Path, isDownwardPath)
		at.Field("nodeAffinity").Present(spec.NodeAffinity != nil)
	}
	if v := s.ISCSI; v != nil && v.InitiatorName != nil && len(name+":"+v.TargetPortal) > 64 {
		at.Field("iscsi", "targetportal").Invalid(v.TargetPortal,
			"with initiatorName, NAME:TARGETPORTAL may have at most 64 characters")
	}
	checkSourceNamespaces(at, s)
}

// asInPod returns, in the types that a Pod has for them, those fields of the sources that CheckSource reads.
func asInPod(s *corev1.PersistentVolumeSource) *corev1.VolumeSource {
	pod := &corev1.VolumeSource{
		HostPath: s.HostPath, GCEPersistentDisk: s.GCEPersistentDisk, AWSElasticBlockStore: s.AWSElasticBlockStore,
		Flocker: s.Flocker, NFS: s.NFS, Quobyte: s.Quobyte, FC: s.FC, VsphereVolume: s.VsphereVolume,
		PhotonPersistentDisk: s.PhotonPersistentDisk, PortworxVolume: s.PortworxVolume, AzureDisk: s.AzureDisk,
	}
	if v := s.Glusterfs; v != nil {
		pod.Glusterfs = &corev1.GlusterfsVolumeSource{EndpointsName: v.EndpointsName, Path: v.Path}
	}
	if v := s.RBD; v != nil {
		pod.RBD = &corev1.RBDVolumeSource{CephMonitors: v.CephMonitors, RBDImage: v.RBDImage}
	}
	if v := s.CephFS; v != nil {
		pod.CephFS = &corev1.CephFSVolumeSource{Monitors: v.Monitors}
	}
	if v := s.ISCSI; v != nil {
		pod.ISCSI = &corev1.ISCSIVolumeSource{
			TargetPortal: v.TargetPortal, IQN: v.IQN, Lun: v.Lun, InitiatorName: v.InitiatorName,
		}
		if v.SecretRef == nil {
			pod.ISCSI.DiscoveryCHAPAuth, pod.ISCSI.SessionCHAPAuth = v.DiscoveryCHAPAuth, v.SessionCHAPAuth
		}
	}
	if v := s.Cinder; v != nil {
		pod.Cinder = &corev1.CinderVolumeSource{VolumeID: v.VolumeID}
	}
	if v := s.FlexVolume; v != nil {
		pod.FlexVolume = &corev1.FlexVolumeSource{Driver: v.Driver, Options: v.Options}
	}
	if v := s.AzureFile; v != nil {
		pod.AzureFile = &corev1.AzureFileVolumeSource{SecretName: v.SecretName, ShareName: v.ShareName}
	}
	if v := s.ScaleIO; v != nil {
		pod.ScaleIO = &corev1.ScaleIOVolumeSource{Gateway: v.Gateway, System: v.System, VolumeName: v.VolumeName}
	}
	if v := s.StorageOS; v != nil {
		pod.StorageOS = &corev1.StorageOSVolumeSource{VolumeName: v.VolumeName, VolumeNamespace: v.VolumeNamespace}
	}
	return pod
}

// checkSourceNamespaces covers the references that, outside a Pod, can say which namespace they mean.
func checkSourceNamespaces(at check.At, s *corev1.PersistentVolumeSource) {
	if v := s.Glusterfs; v != nil && v.EndpointsNamespace != nil {
		at.Field("glusterfs", "endpointsNamespace").Is(*v.EndpointsNamespace, content.IsDNS1123Label)
	}
	if v := s.AzureFile; v != nil && v.SecretNamespace != nil {
		need(at.Field("azureFile"), "secretNamespace", *v.SecretNamespace)
	}
	if v := s.ISCSI; v != nil && v.SecretRef != nil {
		need(at.Field("iscsi", "secretRef"), "name", v.SecretRef.Name)
	}
	if v := s.Cinder; v != nil && v.SecretRef != nil {
		need(at.Field("cinder", "secretRef"), "name", v.SecretRef.Name)
		need(at.Field("cinder", "secretRef"), "namespace", v.SecretRef.Namespace)
	}
	if v := s.StorageOS; v != nil && v.SecretRef != nil {
		need(at.Field("storageos", "secretRef"), "name", v.SecretRef.Name)
		need(at.Field("storageos", "secretRef"), "namespace", v.SecretRef.Namespace)
	}
}

func checkCSI(at check.At, v *corev1.CSIPersistentVolumeSource) {
	checkDriverName(at.Field("driver"), v.Driver)
	need(at, "volumeHandle", v.VolumeHandle)
	checkSecret := func(at check.At, secret *corev1.SecretReference) {
		at.Field("name").Needs(secret.Name, content.IsDNS1123Subdomain)
		at.Field("namespace").Needs(secret.Namespace, content.IsDNS1123Label)
	}
	ifSet(at, "controllerPublishSecretRef", v.ControllerPublishSecretRef, checkSecret)
	ifSet(at, "controllerExpandSecretRef", v.ControllerExpandSecretRef, checkSecret)
	ifSet(at, "nodePublishSecretRef", v.NodePublishSecretRef, checkSecret)
	ifSet(at, "nodeExpandSecretRef", v.NodeExpandSecretRef, checkSecret)
}

// checkDriverName requires the name of a CSI driver: a domain name of at most 63 characters, in either case.
func checkDriverName(at check.At, name string) {
	at.Present(name != "")
	at.MaxBytes(len(name), 63)
	at.Is(strings.ToLower(name), content.IsDNS1123Subdomain)
}
