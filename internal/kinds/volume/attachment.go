package volume

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

const maxAttachmentMessage = 1024

func attachmentKind() *kind.Kind {
	type attachment = *storagev1.VolumeAttachment
	attacher := column("Attacher", "The CSI driver that attaches the volume.", func(a attachment) string {
		return a.Spec.Attacher
	})
	attacher.Format = "name"
	return kind.Stored(kind.Names{
		GroupVersion: storagev1.SchemeGroupVersion, Kind: "VolumeAttachment", Plural: "volumeattachments",
	}, kind.Rules[attachment]{
		Default: func(a attachment) {
			if inline := a.Spec.Source.InlineVolumeSpec; inline != nil {
				defaultPersistentSource(&inline.PersistentVolumeSource)
			}
		},
		Validate: check.With(checkAttachment),
		Parts:    []kind.Part[attachment]{check.StatusOnly(checkAttachmentStatus)},
		Columns: []kind.Column[attachment]{
			kind.NameColumn[attachment](),
			attacher,
			column("PV", "The volume.", func(a attachment) string { return ptr.Deref(a.Spec.Source.PersistentVolumeName, "") }),
			column("Node", "The node to attach it to.", func(a attachment) string { return a.Spec.NodeName }),
			column("Attached", "Whether it is attached.", func(a attachment) bool { return a.Status.Attached }),
			kind.AgeColumn[attachment](),
		},
		Traits: quirk.Traits{DeleteReturnsObject: true, UpdateNeedsVersion: true},
	})
}

func checkAttachment(at check.At, a, old *storagev1.VolumeAttachment) {
	at = at.Field("spec")
	source, name, inline := at.Field("source"), a.Spec.Source.PersistentVolumeName, a.Spec.Source.InlineVolumeSpec
	at.Field("nodeName").Is(a.Spec.NodeName, content.IsDNS1123Subdomain)
	switch {
	case name == nil && inline == nil:
		source.Required("persistentVolumeName or inlineVolumeSpec")
	case name != nil && inline != nil:
		source.Forbidden("may have persistentVolumeName or inlineVolumeSpec, not both")
	case name != nil:
		need(source, "persistentVolumeName", *name)
	default:
		checkInlineVolume(source.Field("inlineVolumeSpec"), inline)
	}
	if old != nil {
		need(at, "attacher", a.Spec.Attacher)
		at.Immutable(a.Spec, old.Spec)
		return
	}
	checkDriverName(at.Field("attacher"), a.Spec.Attacher)
	if name != nil {
		source.Field("persistentVolumeName").Is(*name, content.IsDNS1123Subdomain)
	}
}

// checkInlineVolume covers a Pod's volume that has been translated to CSI, and so has no life of its own.
func checkInlineVolume(at check.At, spec *corev1.PersistentVolumeSpec) {
	checkAccessModes(at.Field("accessModes"), spec.AccessModes)
	checkPersistentSource(at, "", spec)
	at.Field("csi").Present(spec.CSI != nil)
	forbid := func(field string, set bool) {
		if set {
			at.Field(field).Forbidden("does not apply to an inline volume")
		}
	}
	policy := spec.PersistentVolumeReclaimPolicy
	forbid("claimRef", spec.ClaimRef != nil)
	forbid("capacity", len(spec.Capacity) > 0)
	forbid("nodeAffinity", spec.NodeAffinity != nil)
	forbid("storageClassName", spec.StorageClassName != "")
	forbid("persistentVolumeReclaimPolicy", policy != "" && policy != corev1.PersistentVolumeReclaimRetain)
	forbid("volumeMode", spec.VolumeMode != nil && *spec.VolumeMode != corev1.PersistentVolumeFilesystem)
}

func checkAttachmentStatus(at check.At, a, _ *storagev1.VolumeAttachment) {
	at.Field("attachmentMetadata").MaxBytes(sizeOf(a.Status.AttachmentMetadata), maxParameterBytes)
	checkError := func(at check.At, e *storagev1.VolumeError) {
		at.Field("message").MaxBytes(len(e.Message), maxAttachmentMessage)
		check.NotNegative(at.Field("errorCode"), ptr.Deref(e.ErrorCode, 0))
	}
	ifSet(at, "attachError", a.Status.AttachError, checkError)
	ifSet(at, "detachError", a.Status.DetachError, checkError)
}
