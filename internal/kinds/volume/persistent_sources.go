package volume

import (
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
	// name is the field as errors spell it.
	name string
	set  bool
	// mountOptions says that it honours the annotation for them; retired, that no kubelet can mount it any more.
	mountOptions, retired bool
}

// sourcesOf returns the sources that are set. Of several, the first is the one that counts.
func sourcesOf(s *corev1.PersistentVolumeSource) []source {
	return slices.DeleteFunc([]source{
		{name: "hostPath", set: s.HostPath != nil},
		{name: "gcePersistentDisk", set: s.GCEPersistentDisk != nil, mountOptions: true},
		{name: "awsElasticBlockStore", set: s.AWSElasticBlockStore != nil, mountOptions: true},
		{name: "glusterfs", set: s.Glusterfs != nil, mountOptions: true, retired: true},
		{name: "flocker", set: s.Flocker != nil},
		{name: "nfs", set: s.NFS != nil, mountOptions: true},
		{name: "rbd", set: s.RBD != nil, mountOptions: true, retired: true},
		{name: "quobyte", set: s.Quobyte != nil, mountOptions: true},
		{name: "cephFS", set: s.CephFS != nil, mountOptions: true, retired: true},
		{name: "iscsi", set: s.ISCSI != nil, mountOptions: true},
		{name: "cinder", set: s.Cinder != nil, mountOptions: true},
		{name: "fc", set: s.FC != nil},
		{name: "flexVolume", set: s.FlexVolume != nil},
		{name: "azureFile", set: s.AzureFile != nil, mountOptions: true},
		{name: "vsphereVolume", set: s.VsphereVolume != nil, mountOptions: true},
		{name: "photonPersistentDisk", set: s.PhotonPersistentDisk != nil, mountOptions: true, retired: true},
		{name: "portworxVolume", set: s.PortworxVolume != nil},
		{name: "azureDisk", set: s.AzureDisk != nil, mountOptions: true},
		{name: "scaleIO", set: s.ScaleIO != nil, retired: true},
		{name: "local", set: s.Local != nil},
		{name: "storageos", set: s.StorageOS != nil, retired: true},
		{name: "csi", set: s.CSI != nil},
	}, func(s source) bool { return !s.set })
}

// checkPersistentSource requires exactly one source, and a valid one. name is the volume's.
func checkPersistentSource(at check.At, name string, spec *corev1.PersistentVolumeSpec) {
	s := &spec.PersistentVolumeSource
	sources := sourcesOf(s)
	if len(sources) == 0 {
		at.Required("a source for the volume, such as csi")
		return
	}
	// kube-apiserver lets flexVolume stand beside an earlier source.
	if extra := slices.DeleteFunc(sources[1:], func(s source) bool { return s.name == "flexVolume" }); len(extra) > 0 {
		for _, source := range extra {
			at.Field(source.name).Forbidden("a volume has only one source, and " + sources[0].name + " is already set")
		}
		return
	}
	CheckSource(at, asInPod(s))
	ifSet(at, "csi", s.CSI, checkCSI)
	if s.Local != nil {
		at.Field("local", "path").Needs(s.Local.Path, isDownwardPath)
		at.Field("nodeAffinity").Present(spec.NodeAffinity != nil)
	}
	if v := s.ISCSI; v != nil && v.InitiatorName != nil && len(name+":"+v.TargetPortal) > 64 {
		at.Field("iscsi", "targetportal").Invalid(v.TargetPortal, "with initiatorName, NAME:TARGETPORTAL may have at most 64 characters")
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
		pod.ISCSI = &corev1.ISCSIVolumeSource{TargetPortal: v.TargetPortal, IQN: v.IQN, Lun: v.Lun, InitiatorName: v.InitiatorName}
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
