package standin

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// attached plays the attacher of a CSI driver. Kubernetes' own attach/detach controller decides
// whether a volume may be attached to this node, and this then says that it is.
func (s *sandbox) attached(ctx context.Context, claimName string) bool {
	client := s.kubelet.client
	claim, err := client.CoreV1().PersistentVolumeClaims(s.pod.Namespace).Get(ctx, claimName, metav1.GetOptions{})
	if err != nil {
		return false
	}
	if volume, err := client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{}); err != nil || volume.Spec.CSI == nil {
		return err == nil // Nothing else needs attaching.
	}
	attachments, err := client.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	if err != nil {
		return false
	}
	for i := range attachments.Items {
		attachment := &attachments.Items[i]
		if volume := attachment.Spec.Source.PersistentVolumeName; attachment.Spec.NodeName == s.kubelet.Name && volume != nil && *volume == claim.Spec.VolumeName {
			attachment.Status.Attached = true
			_, err := client.StorageV1().VolumeAttachments().UpdateStatus(ctx, attachment, metav1.UpdateOptions{})
			return err == nil
		}
	}
	return false
}
