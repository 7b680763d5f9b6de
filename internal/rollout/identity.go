package rollout

import (
	"cmp"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

// What elections append to a host's name: "_" and anything for client-go, controller-runtime and
// Knative, a fixed text for cert-manager, and a UUID for some others.
var (
	identitySuffix = regexp.MustCompile(`(_.*|-external-cert-manager-controller|-` + uuidPattern + `)$`)
	uniqueSuffix   = regexp.MustCompile(`[_-]` + uuidPattern + `$`)
)

const uuidPattern = `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`

// IdentityNames reports whether a holder identity is made from a pod's own name.
func IdentityNames(identity, podName string) bool {
	return identityHost(identity) == podName
}

// IdentityIsUnique reports whether a holder identity belongs to one run of one process.
func IdentityIsUnique(identity string) bool { return uniqueSuffix.MatchString(identity) }

func identityHost(identity string) string {
	return identitySuffix.ReplaceAllString(identity, "")
}

// AnswersTo reports whether the pod could have made a holder identity, from its name, its UID or
// its hostname. Other pods may have the same hostname.
func (p Pod) AnswersTo(identity string) bool {
	host := identityHost(identity)
	switch {
	case host == "":
		return false
	case host == p.Name || host == string(p.UID):
		return true
	case p.Spec.HostNetwork:
		// Either the node's name or its hostname may be the one with a domain.
		node := p.Spec.NodeName
		return node != "" && (host == node || strings.HasPrefix(node, host+".") || strings.HasPrefix(host, node+"."))
	case ptr.Deref(p.Spec.HostnameOverride, "") != "":
		return host == *p.Spec.HostnameOverride
	}
	hostname := cmp.Or(p.Spec.Hostname, p.Name)
	if len(hostname) > validation.DNS1123LabelMaxLength {
		hostname = strings.TrimRight(hostname[:validation.DNS1123LabelMaxLength], "-.")
	}
	return host == hostname || p.Spec.Subdomain != "" && strings.HasPrefix(host, hostname+"."+p.Spec.Subdomain+"."+p.Namespace+".svc")
}
