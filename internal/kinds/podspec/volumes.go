package podspec

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/volume"
	"github.com/keelson-io/keelson/internal/spelling"
)

const (
	maxDriverName = 63
	maxISCSIName  = 64
)

// checkVolumes also notes the valid volumes: a container can mount no other.
func (s *subject) checkVolumes(spec check.At) {
	s.volumes = make(map[string]*corev1.VolumeSource, len(s.Volumes))
	var ownClaims map[string]bool
	for i := range s.Volumes {
		v, at := &s.Volumes[i], spec.Field("volumes").Index(i)
		valid := at.Passes(func() {
			s.checkSource(at, v)
			at.Field("name").Needs(v.Name, spelling.Label)
			if s.volumes[v.Name] != nil {
				at.Field("name").Duplicate(v.Name)
			}
		})
		if valid {
			s.volumes[v.Name] = &v.VolumeSource
		}
		if claim := s.ownClaim(v); claim != "" {
			if ownClaims == nil {
				ownClaims = map[string]bool{}
			}
			ownClaims[claim] = true
		}
	}
	for i := range s.Volumes {
		if claim := s.Volumes[i].PersistentVolumeClaim; claim != nil && ownClaims[claim.ClaimName] {
			spec.Field("volumes").Index(i).Field("persistentVolumeClaim", "claimName").
				Invalid(claim.ClaimName, "is the claim that will be made for one of the Pod's ephemeral volumes")
		}
	}
}

// ownClaim returns the name of the claim that an ephemeral volume will get, if that is known yet.
func (s *subject) ownClaim(v *corev1.Volume) string {
	if v.Ephemeral == nil || s.pod == nil || s.pod.Name == "" || v.Name == "" {
		return ""
	}
	return s.pod.Name + "-" + v.Name
}

// chooseSource requires exactly one source. Of several, the order here decides which are blamed.
func chooseSource(at check.At, v *corev1.VolumeSource) string {
	return oneOf(at, "volume source",
		member{"emptyDir", v.EmptyDir != nil},
		member{"hostPath", v.HostPath != nil},
		member{"gitRepo", v.GitRepo != nil},
		member{"gcePersistentDisk", v.GCEPersistentDisk != nil},
		member{"awsElasticBlockStore", v.AWSElasticBlockStore != nil},
		member{"secret", v.Secret != nil},
		member{"nfs", v.NFS != nil},
		member{"iscsi", v.ISCSI != nil},
		member{"glusterfs", v.Glusterfs != nil},
		member{"flocker", v.Flocker != nil},
		member{"persistentVolumeClaim", v.PersistentVolumeClaim != nil},
		member{"rbd", v.RBD != nil},
		member{"cinder", v.Cinder != nil},
		member{"cephFS", v.CephFS != nil},
		member{"quobyte", v.Quobyte != nil},
		member{"downwardAPI", v.DownwardAPI != nil},
		member{"fc", v.FC != nil},
		member{"flexVolume", v.FlexVolume != nil},
		member{"configMap", v.ConfigMap != nil},
		member{"azureFile", v.AzureFile != nil},
		member{"vsphereVolume", v.VsphereVolume != nil},
		member{"photonPersistentDisk", v.PhotonPersistentDisk != nil},
		member{"portworxVolume", v.PortworxVolume != nil},
		member{"azureDisk", v.AzureDisk != nil},
		member{"storageos", v.StorageOS != nil},
		member{"projected", v.Projected != nil},
		member{"scaleIO", v.ScaleIO != nil},
		member{"csi", v.CSI != nil},
		member{"ephemeral", v.Ephemeral != nil},
		member{"image", v.Image != nil})
}

func (s *subject) checkSource(at check.At, v *corev1.Volume) {
	source := chooseSource(at, &v.VolumeSource)
	switch in := at.Field(source); source {
	case "emptyDir":
		forbid(in, "must not be negative", member{"sizeLimit", v.EmptyDir.SizeLimit != nil && v.EmptyDir.SizeLimit.Sign() < 0})
	case "gitRepo":
		in.Field("repository").Present(v.GitRepo.Repository != "")
		in.Field("directory").Is(v.GitRepo.Directory, isInnerPath)
	case "secret":
		in.Field("secretName").Present(v.Secret.SecretName != "")
		checkFileMode(in, "defaultMode", v.Secret.DefaultMode)
		checkKeyFiles(in, v.Secret.Items)
	case "configMap":
		in.Field("name").Present(v.ConfigMap.Name != "")
		checkFileMode(in, "defaultMode", v.ConfigMap.DefaultMode)
		checkKeyFiles(in, v.ConfigMap.Items)
	case "downwardAPI":
		checkFileMode(in, "defaultMode", v.DownwardAPI.DefaultMode)
		checkDownwardFiles(in, v.DownwardAPI.Items)
	case "projected":
		checkProjected(in, v.Projected)
	case "persistentVolumeClaim":
		in.Field("claimName").Present(v.PersistentVolumeClaim.ClaimName != "")
	case "csi":
		checkCSI(in, v.CSI)
	case "ephemeral":
		checkClaimTemplate(in.Field("volumeClaimTemplate"), v.Ephemeral.VolumeClaimTemplate)
		if claim := s.ownClaim(v); claim != "" {
			for _, problem := range spelling.Subdomain(claim) {
				at.Field("name").Invalid(v.Name, fmt.Sprintf("gives a claim the name %q: %s", claim, problem))
			}
		}
	case "image":
		in.Field("reference").Present(v.Image.Reference != "" || s.pod == nil)
		checkPullPolicy(in.Field("pullPolicy"), v.Image.PullPolicy)
	default:
		volume.CheckSource(at, &v.VolumeSource)
		if source == "iscsi" && v.ISCSI.InitiatorName != nil && len(v.Name+":"+v.ISCSI.TargetPortal) > maxISCSIName {
			at.Field("name").Invalid(v.Name,
				fmt.Sprintf("with an initiatorName, NAME:TARGET-PORTAL may have at most %d characters", maxISCSIName))
		}
	}
}

func checkCSI(at check.At, csi *corev1.CSIVolumeSource) {
	at.Field("driver").Present(csi.Driver != "")
	at.Field("driver").Is(strings.ToLower(csi.Driver), spelling.Subdomain)
	at.Field("driver").MaxBytes(len(csi.Driver), maxDriverName)
	if ref := csi.NodePublishSecretRef; ref != nil {
		if at.Field("nodePublishSecretRef", "name").Present(ref.Name != "") {
			at.Field("name").Is(ref.Name, spelling.Subdomain)
		}
	}
}

func checkClaimTemplate(at check.At, template *corev1.PersistentVolumeClaimTemplate) {
	if !at.Present(template != nil) {
		return
	}
	meta := at.Field("metadata")
	meta.Field("labels").Labels(template.Labels)
	meta.Field("annotations").Annotations(template.Annotations)
	forbid(meta, "a claim's template may have only labels and annotations",
		member{"name", template.Name != ""},
		member{"generateName", template.GenerateName != ""},
		member{"namespace", template.Namespace != ""},
		member{"selfLink", template.GetSelfLink() != ""},
		member{"uID", template.UID != ""},
		member{"resourceVersion", template.ResourceVersion != ""},
		member{"generation", template.Generation != 0},
		member{"creationTimestamp", !template.CreationTimestamp.IsZero()},
		member{"deletionTimestamp", template.DeletionTimestamp != nil},
		member{"deletionGracePeriodSeconds", template.DeletionGracePeriodSeconds != nil},
		member{"ownerReferences", template.OwnerReferences != nil},
		member{"finalizers", template.Finalizers != nil},
		member{"managedFields", template.ManagedFields != nil})
	volume.CheckClaimSpec(at.Field("spec"), &template.Spec)
}
