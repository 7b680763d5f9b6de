package rollout

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// ConfigUse is a ConfigMap or a Secret that a container reads. An empty Key means every key.
type ConfigUse struct {
	Reference

	// Copied is true if the container gets a copy when it starts, and false if it sees later changes.
	Copied bool
}

// Whole returns the reference without its key.
func (r Reference) Whole() Reference { return Reference{Kind: r.Kind, Name: r.Name} }

// ConfigKeys returns, for each ConfigMap and Secret, the sorted keys that the pod's containers read.
func (p Pod) ConfigKeys() map[Reference][]string {
	keys := map[Reference][]string{}
	for _, c := range p.Containers() {
		for _, use := range slices.Concat(p.ConfigOf(c), c.namedConfigMaps()) {
			all := slices.Concat(keys[use.Whole()], []string{use.Key})
			slices.Sort(all)
			keys[use.Whole()] = slices.Compact(all)
		}
	}
	return keys
}

var (
	// namesAConfigMap matches a flag or a variable with a ConfigMap's name, which may follow a namespace. The group is the name.
	namesAConfigMap = regexp.MustCompile(`(?:^|\s)[\w.-]*(?i:config[-_]?map(?:[-_]?name)?)[= ](?:\S+/)?([a-z0-9][a-z0-9.-]{0,252})(?:\s|$)`)
	aboutALock      = regexp.MustCompile(`(?i)(^|[^a-z])lock|leader|election`)
)

// namedConfigMaps returns the ConfigMaps that a container is told to read from the API server, as with --configmap=settings. Locks are left out.
func (c Container) namedConfigMaps() (uses []ConfigUse) {
	texts := slices.Concat(c.Spec.Command, c.Spec.Args)
	for i := range len(texts) - 1 {
		if strings.HasPrefix(texts[i], "-") && !strings.Contains(texts[i], "=") {
			texts[i] += "=" + texts[i+1]
		}
	}
	for _, variable := range c.Spec.Env {
		texts = append(texts, variable.Name+"="+variable.Value)
	}
	for _, text := range texts {
		for _, match := range namesAConfigMap.FindAllStringSubmatch(text, -1) {
			if !aboutALock.MatchString(match[0]) {
				uses = append(uses, ConfigUse{Reference: Reference{Kind: KindConfigMap, Name: match[1]}})
			}
		}
	}
	return uses
}

// ConfigOf returns the ConfigMaps and Secrets that a container reads, including the optional ones.
func (p Pod) ConfigOf(c Container) (uses []ConfigUse) {
	add := func(kind, name, key string, copied bool) {
		// Every pod mounts the cluster's certificate with its token.
		if name != "" && name != "kube-root-ca.crt" && name != "openshift-service-ca.crt" {
			uses = append(uses, ConfigUse{Reference{kind, name, key}, copied})
		}
	}
	for _, source := range c.Spec.EnvFrom {
		add(KindConfigMap, ptr.Deref(source.ConfigMapRef, corev1.ConfigMapEnvSource{}).Name, "", true)
		add(KindSecret, ptr.Deref(source.SecretRef, corev1.SecretEnvSource{}).Name, "", true)
	}
	for _, variable := range c.Spec.Env {
		source := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
		configMap, secret := ptr.Deref(source.ConfigMapKeyRef, corev1.ConfigMapKeySelector{}), ptr.Deref(source.SecretKeyRef, corev1.SecretKeySelector{})
		add(KindConfigMap, configMap.Name, configMap.Key, true)
		add(KindSecret, secret.Name, secret.Key, true)
	}
	for _, mount := range c.Spec.VolumeMounts {
		for _, source := range p.configSources(mount.Name) {
			for _, key := range source.keysAt(mount.SubPath) {
				add(source.kind, source.name, key, cmp.Or(mount.SubPath, mount.SubPathExpr) != "")
			}
		}
	}
	return uses
}

// configSource is a ConfigMap or Secret in a volume.
type configSource struct {
	kind, name string
	items      []corev1.KeyToPath
}

func (p Pod) configSources(volumeName string) (sources []configSource) {
	i := slices.IndexFunc(p.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == volumeName })
	if i < 0 {
		return nil
	}
	volume := &p.Spec.Volumes[i]
	if from := volume.ConfigMap; from != nil {
		sources = append(sources, configSource{KindConfigMap, from.Name, from.Items})
	}
	if from := volume.Secret; from != nil {
		sources = append(sources, configSource{KindSecret, from.SecretName, from.Items})
	}
	for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
		if from := source.ConfigMap; from != nil {
			sources = append(sources, configSource{KindConfigMap, from.Name, from.Items})
		}
		if from := source.Secret; from != nil {
			sources = append(sources, configSource{KindSecret, from.Name, from.Items})
		}
	}
	return sources
}

// keysAt returns the keys that are visible through a mount. subPath is "" for a mount without one.
func (s configSource) keysAt(subPath string) (keys []string) {
	if len(s.items) == 0 {
		return []string{subPath}
	}
	for _, item := range s.items {
		if subPath == "" || item.Path == subPath || strings.HasPrefix(item.Path, subPath+"/") {
			keys = append(keys, item.Key)
		}
	}
	return keys
}

// AnnotationReadsConfigMaps marks a cached pod that reads ConfigMaps, because the cache drops the fields that name them.
const AnnotationReadsConfigMaps = "reads-config-maps"

// ReadsConfigMaps reports whether a container of the pod reads a ConfigMap.
func (p Pod) ReadsConfigMaps() bool {
	_, reads := p.Annotations[AnnotationReadsConfigMaps]
	for object := range p.ConfigKeys() {
		reads = reads || object.Kind == KindConfigMap
	}
	return reads
}

// AsWritten returns a Deployment's pod as its ReplicaSet's template has it, without what admission added. Any other pod is returned as is.
func (s Snapshot) AsWritten(pod Pod) Pod {
	if s.Deployment() == nil || s.Deployment().Set(pod.Revision) == nil {
		return pod
	}
	return TemplatePod(s.Deployment().Set(pod.Revision))
}

// TemplatePod returns a ReplicaSet's template as a pod.
func TemplatePod(set *appsv1.ReplicaSet) Pod {
	return Pod{Pod: &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}, Revision: set.Name}
}
