package standin

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/test/harness/fixtures/inpod"
)

// probes are the HTTP probes of one run of a container. They go to its Unix socket.
type probes struct {
	started, ready, dead atomic.Bool

	// port is the one that the program would listen on in a real pod.
	port   string
	events recorder
	client *http.Client
	cancel context.CancelFunc
}

func startProbes(ctx context.Context, spec corev1.Container, socket string, events recorder) *probes {
	ctx, cancel := context.WithCancel(ctx)
	p := &probes{port: listeningPort(spec), events: events, cancel: cancel, client: &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}}
	go func() {
		p.run(ctx, "Startup", spec.StartupProbe, func(passing bool) bool {
			p.started.Store(passing)
			p.dead.Store(!passing)
			return false
		})
		if !p.started.Load() {
			return
		}
		go p.run(ctx, "Liveness", spec.LivenessProbe, func(passing bool) bool {
			p.dead.Store(!passing)
			return passing
		})
		p.run(ctx, "Readiness", spec.ReadinessProbe, func(passing bool) bool {
			p.ready.Store(passing)
			return true
		})
	}()
	return p
}

// run reports each success, and each failure from the threshold on, until report returns false.
func (p *probes) run(ctx context.Context, kind string, probe *corev1.Probe, report func(passing bool) (again bool)) {
	if probe == nil || probe.HTTPGet == nil {
		report(true)
		return
	}
	const timeToListen = 200 * time.Millisecond
	wait := time.Duration(probe.InitialDelaySeconds)*time.Second + timeToListen
	var lastAnswer string
	for failures := int32(0); ; wait = time.Duration(probe.PeriodSeconds) * time.Second {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		switch err := p.ask(ctx, probe); {
		case err == nil:
			failures = 0
		case ctx.Err() != nil:
			return
		default:
			// The real kubelet sends each, and its client then drops most of them.
			if failures++; err.Error() != lastAnswer {
				lastAnswer = err.Error()
				p.events.warn("Unhealthy", "%s probe failed: %v", kind, err)
			}
		}
		if failures == probe.FailureThreshold && kind != "Readiness" {
			p.events.record(corev1.EventTypeNormal, "Killing", "Container failed %s probe, will be restarted", strings.ToLower(kind))
		}
		if (failures == 0 || failures >= probe.FailureThreshold) && !report(failures == 0) {
			return
		}
	}
}

func listeningPort(spec corev1.Container) string {
	port := strconv.Itoa(inpod.ProbePort)
	for _, arg := range spec.Args {
		if given, found := strings.CutPrefix(arg, "--port="); found {
			port = given
		}
	}
	return port
}

func (p *probes) ask(ctx context.Context, probe *corev1.Probe) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(probe.TimeoutSeconds)*time.Second)
	defer cancel()
	address := "10.244.0.2:" + probe.HTTPGet.Port.String()
	//nolint:staticcheck // These are the kubelet's words.
	refused := fmt.Errorf(`Get "http://%[1]s%[2]s": dial tcp %[1]s: connect: connection refused`, address, probe.HTTPGet.Path)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://pod"+probe.HTTPGet.Path, http.NoBody)
	if err != nil || probe.HTTPGet.Port.String() != p.port {
		return refused
	}
	response, err := p.client.Do(request)
	if err != nil {
		return refused
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("HTTP probe failed with statuscode: %d", response.StatusCode)
	}
	return nil
}
