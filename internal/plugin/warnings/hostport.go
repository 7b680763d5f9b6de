package warnings

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// hostPort finds a port of the node that two pods cannot both have.
func hostPort(s subject) []Warning {
	if !s.needsSparePlace() {
		return nil
	}
	if ports := s.pod.HostPorts(); len(ports) > 0 {
		return found(SeverityWarning, fmt.Sprintf("A new pod needs host port %s while an old one still has it, %s", ports[0], s.waitsForever("a node is spare")),
			s.fixNoSurge())
	}
	if !s.pod.Spec.HostNetwork {
		return nil
	}
	for _, c := range s.pod.Containers() {
		for _, handler := range c.Handlers() {
			if port, has := probedPort(handler); has && port.Type == intstr.Int {
				return found(SeverityWarning, fmt.Sprintf("With hostNetwork, container %s listens on port %d of the node, as its probe shows. The scheduler "+
					"does not know that, so a new pod can start beside an old one and find the port taken.", c.Spec.Name, port.IntVal), s.fixNoSurge())
			}
		}
	}
	return nil
}
