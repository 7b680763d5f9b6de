package rollout

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// EmptyService is a Service that is meant for a workload, and selects none of its Ready pods.
type EmptyService struct {
	*corev1.Service

	// Selects and PodsHave are the labels that differ, as in "version=2".
	Selects, PodsHave string
}

// SelectedBy reports whether a Service selects the pod.
func (p Pod) SelectedBy(service *corev1.Service) bool {
	return service.Namespace == p.Namespace && selectsLabels(service, p.Labels)
}

// LostEndpoint says why a Service that leads to the pods of one template would not lead to those of the next template, or returns "".
func LostEndpoint(service *corev1.Service, old, next Pod) string {
	switch {
	case !selectsLabels(service, old.Labels):
		return ""
	case !selectsLabels(service, next.Labels):
		return "does not have the labels that it selects"
	}
	for _, port := range service.Spec.Ports {
		if old.declares(port.TargetPort) && !next.declares(port.TargetPort) {
			return "does not declare port " + port.TargetPort.String()
		}
		// A pod need not declare the port that it listens on, so a probe may be the only sign of that port.
		if old.probes(port.TargetPort) && !next.probes(port.TargetPort) && !next.declares(port.TargetPort) {
			return "neither declares nor probes port " + port.TargetPort.String()
		}
	}
	return ""
}

func (p Pod) declares(target intstr.IntOrString) bool {
	return slices.ContainsFunc(p.Containers(), func(c Container) bool {
		return slices.ContainsFunc(c.Spec.Ports, func(port corev1.ContainerPort) bool {
			return target == intstr.FromString(port.Name) || target == intstr.FromInt32(port.ContainerPort)
		})
	})
}

// localAddress matches a URL or a host and port. Its groups are a Service's name, and its namespace if the address has one.
var localAddress = regexp.MustCompile(`(?:^|[=,]|//|@)([a-z][-a-z0-9]*)(?:\.([-a-z0-9]+)\.svc[.a-z]*(?:[:/,]|$)|:\d{2,5}(?:[/,?]|$))`)

// AddressedServices returns the Services of a namespace that the pod's variables and arguments name as an address.
func (p Pod) AddressedServices(namespace string) (names []string) {
	for _, c := range p.Containers() {
		texts := slices.Concat(c.Spec.Command, c.Spec.Args)
		for _, variable := range c.Spec.Env {
			if texts = append(texts, variable.Value); strings.HasSuffix(variable.Name, "_HOST") {
				texts = append(texts, variable.Value+":80")
			}
		}
		for _, text := range texts {
			for _, match := range localAddress.FindAllStringSubmatch(text, -1) {
				if match[1] != "localhost" && cmp.Or(match[2], namespace) == namespace {
					names = append(names, match[1])
				}
			}
		}
	}
	return names
}

// LinkOf names a variable that the kubelet sets for a Service, and that one of the pod's programs may take for a setting of
// its own, or returns "". A Service called redis gives every pod REDIS_PORT=tcp://..., where a program expects a number. Programs name their
// settings after themselves, so the mistake is likely if the Service is named like a container, its image, or the start of one of its variables.
func (p Pod) LinkOf(service *corev1.Service) (variable string, likely bool) {
	prefix := strings.ToUpper(strings.ReplaceAll(service.Name, "-", "_")) + "_"
	variable = prefix + "PORT"
	receivers := slices.DeleteFunc(p.Containers(), func(c Container) bool {
		return slices.ContainsFunc(c.Spec.Env, func(own corev1.EnvVar) bool { return own.Name == variable })
	})
	if len(receivers) == 0 || !ptr.Deref(p.Spec.EnableServiceLinks, true) || service.Spec.ClusterIP == "" || service.Spec.ClusterIP == corev1.ClusterIPNone {
		return "", false
	}
	return variable, slices.ContainsFunc(receivers, func(c Container) bool {
		return service.Name == c.Spec.Name || service.Name == path.Base(imageVersion.ReplaceAllString(c.Spec.Image, "")) ||
			slices.ContainsFunc(c.Spec.Env, func(own corev1.EnvVar) bool { return strings.HasPrefix(own.Name, prefix) })
	})
}

func selectsLabels(service *corev1.Service, set labels.Set) bool {
	return len(service.Spec.Selector) > 0 && labels.ValidatedSetSelector(service.Spec.Selector).Matches(set)
}

// versionLabel matches the keys of labels that change with each release.
var versionLabel = regexp.MustCompile(`(?i)version|chart|revision|hash|commit|build|\btag\b`)

// MissedServices returns the Services that are meant for a workload but select none of its Ready pods. A Service is meant for the workload
// if it has the same name and differs in one label, or if it differs only in version labels and no other Service selects the pods.
func MissedServices(workload string, ready []labels.Set, services []corev1.Service) (missed []EmptyService) {
	selectsOne := func(service corev1.Service) bool {
		return slices.ContainsFunc(ready, func(set labels.Set) bool { return selectsLabels(&service, set) })
	}
	served := slices.ContainsFunc(services, selectsOne)
	for i := range services {
		service, named := &services[i], services[i].Name == workload
		if len(ready) == 0 || served && !named || selectsOne(*service) {
			continue
		}
		selects, have, onlyVersions := labels.Set{}, labels.Set{}, true
		for key, value := range service.Spec.Selector {
			if ready[0][key] != value {
				selects[key], have[key], onlyVersions = value, cmp.Or(ready[0][key], "(not set)"), onlyVersions && versionLabel.MatchString(key)
			}
		}
		if len(selects) > 0 && (named && (len(selects) == 1 || onlyVersions) || onlyVersions && len(selects) < len(service.Spec.Selector)) {
			missed = append(missed, EmptyService{service, selects.String(), have.String()})
		}
	}
	return missed
}

// StableLabels returns the labels without those that change with each release.
func StableLabels(set map[string]string) map[string]string {
	stable := maps.Clone(set)
	maps.DeleteFunc(stable, func(key, _ string) bool { return versionLabel.MatchString(key) })
	return stable
}
