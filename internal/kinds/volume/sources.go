package volume

import (
	"cmp"
	"net"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

// DefaultSource fills in the sources that Pods share with PersistentVolumes.
func DefaultSource(s *corev1.VolumeSource) {
	if v := s.HostPath; v != nil && v.Type == nil {
		v.Type = new(corev1.HostPathUnset)
	}
	if v := s.AzureDisk; v != nil {
		v.CachingMode = cmp.Or(v.CachingMode, new(corev1.AzureDataDiskCachingReadWrite))
		v.Kind = cmp.Or(v.Kind, new(corev1.AzureSharedBlobDisk))
		v.FSType = cmp.Or(v.FSType, new("ext4"))
		v.ReadOnly = cmp.Or(v.ReadOnly, new(false))
	}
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

func defaultISCSI(iface *string) { *iface = cmp.Or(*iface, "default") }

func defaultRBD(pool, user, keyring *string) {
	*pool, *user, *keyring = cmp.Or(*pool, "rbd"), cmp.Or(*user, "admin"), cmp.Or(*keyring, "/etc/ceph/keyring")
}

func defaultScaleIO(mode, fsType *string) {
	*mode, *fsType = cmp.Or(*mode, "ThinProvisioned"), cmp.Or(*fsType, "xfs")
}

// CheckSource validates the sources that Pods share with PersistentVolumes; at is the volume.
func CheckSource(at check.At, s *corev1.VolumeSource) {
	ifSet(at, "hostPath", s.HostPath, checkHostPath)
	ifSet(at, "nfs", s.NFS, checkNFS)
	ifSet(at, "iscsi", s.ISCSI, checkISCSI)
	ifSet(at, "fc", s.FC, checkFibreChannel)
	ifSet(at, "flexVolume", s.FlexVolume, checkFlex)
	ifSet(at, "flocker", s.Flocker, checkFlocker)
	ifSet(at, "quobyte", s.Quobyte, checkQuobyte)
	ifSet(at, "azureDisk", s.AzureDisk, checkAzureDisk)
	// kube-apiserver reports gcePersistentDisk under this name.
	ifSet(at, "persistentDisk", s.GCEPersistentDisk, func(at check.At, v *corev1.GCEPersistentDiskVolumeSource) {
		need(at, "pdName", v.PDName)
		checkByte(at.Field("partition"), v.Partition)
	})
	ifSet(at, "awsElasticBlockStore", s.AWSElasticBlockStore, func(at check.At, v *corev1.AWSElasticBlockStoreVolumeSource) {
		need(at, "volumeID", v.VolumeID)
		checkByte(at.Field("partition"), v.Partition)
	})
	ifSet(at, "cinder", s.Cinder, func(at check.At, v *corev1.CinderVolumeSource) {
		need(at, "volumeID", v.VolumeID)
		ifSet(at, "secretRef", v.SecretRef, checkLocalSecret)
	})
	ifSet(at, "storageos", s.StorageOS, func(at check.At, v *corev1.StorageOSVolumeSource) {
		at.Field("volumeName").Needs(v.VolumeName, content.IsDNS1123Label)
		at.Field("volumeNamespace").Optional(v.VolumeNamespace, content.IsDNS1123Label)
		ifSet(at, "secretRef", v.SecretRef, checkLocalSecret)
	})
	checkPlainSources(at, s)
}

// checkPlainSources covers those of which nothing is asked but that some fields are given.
func checkPlainSources(at check.At, s *corev1.VolumeSource) {
	if v := s.Glusterfs; v != nil {
		need(at.Field("glusterfs"), "endpoints", v.EndpointsName)
		need(at.Field("glusterfs"), "path", v.Path)
	}
	if v := s.RBD; v != nil {
		need(at.Field("rbd"), "monitors", v.CephMonitors)
		need(at.Field("rbd"), "image", v.RBDImage)
	}
	if v := s.CephFS; v != nil {
		need(at.Field("cephfs"), "monitors", v.Monitors)
	}
	if v := s.AzureFile; v != nil {
		need(at.Field("azureFile"), "secretName", v.SecretName)
		need(at.Field("azureFile"), "shareName", v.ShareName)
	}
	if v := s.VsphereVolume; v != nil {
		need(at.Field("vsphereVolume"), "volumePath", v.VolumePath)
	}
	if v := s.PhotonPersistentDisk; v != nil {
		need(at.Field("photonPersistentDisk"), "pdID", v.PdID)
	}
	if v := s.PortworxVolume; v != nil {
		need(at.Field("portworxVolume"), "volumeID", v.VolumeID)
	}
	if v := s.ScaleIO; v != nil {
		need(at.Field("scaleIO"), "gateway", v.Gateway)
		need(at.Field("scaleIO"), "system", v.System)
		need(at.Field("scaleIO"), "volumeName", v.VolumeName)
	}
}

// ifSet applies a rule to a field that may be absent.
func ifSet[T any](at check.At, name string, value *T, rule func(check.At, *T)) {
	if value != nil {
		rule(at.Field(name), value)
	}
}

// need requires that a field is not empty.
func need[T string | []string](at check.At, name string, value T) {
	at.Field(name).Present(len(value) > 0)
}

func checkByte(at check.At, value int32) { check.Between(at, value, 0, 255) }

func checkLocalSecret(at check.At, secret *corev1.LocalObjectReference) {
	need(at, "name", secret.Name)
}

func isDownwardPath(text string) []string {
	if slices.Contains(strings.Split(text, "/"), "..") {
		return []string{"must not contain '..'"}
	}
	return nil
}

func checkHostPath(at check.At, v *corev1.HostPathVolumeSource) {
	at.Field("path").Needs(v.Path, isDownwardPath)
	if v.Path != "" && v.Type != nil {
		check.Enum(at.Field("type"), *v.Type, corev1.HostPathUnset, corev1.HostPathBlockDev, corev1.HostPathCharDev,
			corev1.HostPathDirectory, corev1.HostPathDirectoryOrCreate, corev1.HostPathFile, corev1.HostPathFileOrCreate,
			corev1.HostPathSocket)
	}
}

func checkNFS(at check.At, v *corev1.NFSVolumeSource) {
	need(at, "server", v.Server)
	need(at, "path", v.Path)
	if !path.IsAbs(v.Path) {
		at.Field("path").Invalid(v.Path, "must be an absolute path")
	}
}

// iscsiName matches the three forms of a name in iSCSI.
var iscsiName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(iqn\.\d{4}-\d{2}\.[-.[:alnum:]]+:[^,;*&$|\s]+|eui\.[[:alnum:]]{16}|naa\.[[:alnum:]]{32})$`)
})

func isISCSIName(text string) []string {
	if !iscsiName().MatchString(text) {
		return []string{"must be iqn.YYYY-MM.DOMAIN:NAME, eui. and 16 hexadecimal digits, or naa. and 32"}
	}
	return nil
}

func checkISCSI(at check.At, v *corev1.ISCSIVolumeSource) {
	need(at, "targetPortal", v.TargetPortal)
	at.Field("iqn").Needs(v.IQN, isISCSIName)
	checkByte(at.Field("lun"), v.Lun)
	if v.DiscoveryCHAPAuth || v.SessionCHAPAuth {
		at.Field("secretRef").Present(v.SecretRef != nil)
	}
	if v.InitiatorName != nil {
		at.Field("initiatorname").Is(*v.InitiatorName, isISCSIName) // kube-apiserver spells it so.
	}
}

func checkFibreChannel(at check.At, v *corev1.FCVolumeSource) {
	if len(v.TargetWWNs) == 0 {
		at.Field("targetWWNs").Present(len(v.WWIDs) > 0)
		return
	}
	if len(v.WWIDs) > 0 {
		at.Field("targetWWNs").Invalid(v.TargetWWNs, "may not be given together with wwids")
	}
	if at.Field("lun").Present(v.Lun != nil) {
		checkByte(at.Field("lun"), *v.Lun)
	}
}

func checkFlex(at check.At, v *corev1.FlexVolumeSource) {
	need(at, "driver", v.Driver)
	for key := range v.Options {
		domain, _, _ := strings.Cut("."+strings.ToLower(key), "/")
		if strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io") {
			at.Field("options").Key(key).Invalid(key, "the domains kubernetes.io and k8s.io are reserved")
		}
	}
}

func checkFlocker(at check.At, v *corev1.FlockerVolumeSource) {
	if v.DatasetName == "" && v.DatasetUUID == "" {
		at.Required("datasetName or datasetUUID")
	} else if v.DatasetName != "" && v.DatasetUUID != "" {
		at.Invalid(v.DatasetName, "may have datasetName or datasetUUID, not both")
	}
	if strings.Contains(v.DatasetName, "/") {
		at.Field("datasetName").Invalid(v.DatasetName, "must not contain '/'")
	}
}

func checkQuobyte(at check.At, v *corev1.QuobyteVolumeSource) {
	need(at, "volume", v.Volume)
	if !at.Field("registry").Present(v.Registry != "") {
		return
	}
	if len(v.Tenant) > 64 {
		at.Field("tenant").Required("a tenant of at most 64 characters")
		return
	}
	for server := range strings.SplitSeq(v.Registry, ",") {
		if _, _, err := net.SplitHostPort(server); err != nil {
			at.Field("registry").Invalid(server, "must be HOST:PORT, or several with commas between them")
		}
	}
}

func checkAzureDisk(at check.At, v *corev1.AzureDiskVolumeSource) {
	need(at, "diskName", v.DiskName)
	need(at, "diskURI", v.DataDiskURI)
	if v.CachingMode != nil {
		check.Enum(at.Field("cachingMode"), *v.CachingMode,
			corev1.AzureDataDiskCachingNone, corev1.AzureDataDiskCachingReadOnly, corev1.AzureDataDiskCachingReadWrite)
	}
	if v.Kind == nil {
		return
	}
	check.Enum(at.Field("kind"), *v.Kind, corev1.AzureDedicatedBlobDisk, corev1.AzureManagedDisk, corev1.AzureSharedBlobDisk)
	start := "https://"
	if *v.Kind == corev1.AzureManagedDisk {
		start = "/subscriptions/"
	}
	if !strings.HasPrefix(v.DataDiskURI, start) {
		at.Add(field.NotSupported(at.Field("diskURI").Path(), v.DataDiskURI, []string{start + "..."}))
	}
}
