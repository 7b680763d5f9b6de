package sim

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file has the ConfigMaps and the Secret that the programs read when they start.

func (w *world) installInputs() {
	w.create(w.newConfigMap(sharedName))
	w.owner.hasSecret = true
}

func (w *world) newConfigMap(name string) *corev1.ConfigMap {
	configMap := &corev1.ConfigMap{ObjectMeta: named(name), Data: map[string]string{"mode": "good"}}
	w.dateWrite(configMap)
	return configMap
}

// dateWrite gives the one field manager's entry the present time, as a write to any of its fields does.
func (w *world) dateWrite(configMap *corev1.ConfigMap) {
	fields := metav1.NewFieldsV1(`{"f:data":{"f:mode":{}},"f:metadata":{"f:labels":{}}}`)
	configMap.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "helm", Time: new(stamp(w.now)), FieldsV1: fields}}
}

// playInputs reports whether a fault was its own, and changed something.
func (w *world) playInputs(fault Fault) bool {
	write := func(change func(*corev1.ConfigMap)) {
		edit(w, get[*corev1.ConfigMap](w, sharedName), func(configMap *corev1.ConfigMap) {
			change(configMap)
			w.dateWrite(configMap)
		})
	}
	switch version := strconv.Itoa(len(w.interference.played)); {
	case fault.Kind == BreakConfig:
		write(func(configMap *corev1.ConfigMap) { configMap.Data["mode"] = "bad " + version })
		w.noteLostWayBack()
	case fault.Kind == EditConfig:
		write(func(configMap *corev1.ConfigMap) { configMap.Data["mode"] = "good " + version })
	case fault.Kind == RelabelConfig:
		write(func(configMap *corev1.ConfigMap) { configMap.Labels = map[string]string{"chart": version} })
	case fault.Kind == DeleteSecret && w.Secret && w.owner.hasSecret:
		w.owner.hasSecret = false
		w.noteLostWayBack()
	default:
		return false
	}
	return true
}

func (w *world) configIsGood() bool {
	return strings.HasPrefix(get[*corev1.ConfigMap](w, sharedName).Data["mode"], "good")
}

// hasInputs reports whether the kubelet could start a release's container.
func (w *world) hasInputs(r *release) bool {
	return w.owner.hasSecret && get[*corev1.ConfigMap](w, r.config) != nil
}
