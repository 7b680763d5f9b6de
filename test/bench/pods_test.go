package bench

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

const (
	goodImage = "registry.invalid/team/service:4.18.2"
	badImage  = "registry.invalid/team/service:typo"
)

// realisticTemplate is a service with a sidecar, as a chart would write it.
func realisticTemplate(app, node string) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeName: node, TerminationGracePeriodSeconds: new(int64)}}
	template.Labels = map[string]string{
		"app": app, "app.kubernetes.io/name": "service", "app.kubernetes.io/instance": app, "app.kubernetes.io/version": "4.18.2", "team": "payments",
	}
	template.Annotations = map[string]string{"checksum/config": strings.Repeat("5f", 32), "prometheus.io/scrape": "true", "prometheus.io/port": "9090"}
	amounts := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("256Mi")}
	for _, name := range []string{"service", "sidecar"} {
		container := corev1.Container{
			Name: name, Image: goodImage, Args: []string{"--config=/etc/" + name + "/config.yaml", "--log-format=json"},
			Ports:          []corev1.ContainerPort{{Name: name, ContainerPort: 8080}},
			Resources:      corev1.ResourceRequirements{Requests: amounts, Limits: amounts},
			ReadinessProbe: stage.Probe("/ready", 3), LivenessProbe: stage.Probe("/live", 3),
			VolumeMounts:    []corev1.VolumeMount{{Name: name, MountPath: "/etc/" + name}},
			SecurityContext: &corev1.SecurityContext{RunAsNonRoot: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}},
		}
		for i := range 10 {
			container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("SERVICE_SETTING_", i), Value: fmt.Sprintf("https://backend-%d.%s.invalid", i, app)})
		}
		template.Spec.Containers = append(template.Spec.Containers, container)
		template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: app}},
		}})
	}
	return template
}

// runHollowKubelet writes the status of every new pod, and runs nothing.
func runHollowKubelet(ctx context.Context, client kubernetes.Interface) {
	const workers = 8
	pending := make(chan *corev1.Pod, 1<<16)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "pods", "", fields.OneTermEqualSelector("status.phase", "Pending")),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
			if pod, ok := object.(*corev1.Pod); ok {
				pending <- pod.DeepCopy()
			}
		}},
	})
	for range workers {
		go func() {
			for pod := range pending {
				pod.Status, pod.ResourceVersion = hollowStatus(pod), ""
				_, _ = client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{FieldManager: "kubelet"}) // It may be gone.
			}
		}()
	}
	informer.RunWithContext(ctx)
	close(pending)
}

func hollowStatus(pod *corev1.Pod) corev1.PodStatus {
	now, works := metav1.Now(), pod.Spec.Containers[0].Image == goodImage
	status := corev1.PodStatus{Phase: corev1.PodRunning, QOSClass: pod.Status.QOSClass, StartTime: &now, HostIP: "10.0.0.1", PodIP: "10.244.0.9"}
	state, ready := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}, corev1.ConditionTrue
	if !works {
		status.Phase, ready = corev1.PodPending, corev1.ConditionFalse
		state = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}
	}
	for kind, holds := range map[corev1.PodConditionType]corev1.ConditionStatus{
		corev1.PodScheduled: corev1.ConditionTrue, corev1.PodInitialized: corev1.ConditionTrue, corev1.PodReadyToStartContainers: corev1.ConditionTrue,
		corev1.ContainersReady: ready, corev1.PodReady: ready,
	} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: holds, LastTransitionTime: now})
	}
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, ImageID: c.Image + "@sha256:" + strings.Repeat("ab", 32), ContainerID: "containerd://" + strings.Repeat("cd", 32),
			State: state, Ready: works, Started: &works,
		})
	}
	return status
}
