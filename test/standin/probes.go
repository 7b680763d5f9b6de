package standin

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// probes are the HTTP probes of one run of a container. They go to its Unix socket.
type probes struct {
	started, ready, dead atomic.Bool

	client *http.Client
	cancel context.CancelFunc
}

func startProbes(ctx context.Context, spec corev1.Container, socket string) *probes {
	ctx, cancel := context.WithCancel(ctx)
	p := &probes{cancel: cancel, client: &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}}
	go func() {
		p.run(ctx, spec.StartupProbe, func(passing bool) bool {
			p.started.Store(passing)
			p.dead.Store(!passing)
			return false
		})
		if !p.started.Load() {
			return
		}
		go p.run(ctx, spec.LivenessProbe, func(passing bool) bool {
			p.dead.Store(!passing)
			return passing
		})
		p.run(ctx, spec.ReadinessProbe, func(passing bool) bool {
			p.ready.Store(passing)
			return true
		})
	}()
	return p
}

// run reports each success, and each failure from the threshold on, until report returns false.
func (p *probes) run(ctx context.Context, probe *corev1.Probe, report func(passing bool) (again bool)) {
	if probe == nil || probe.HTTPGet == nil {
		report(true)
		return
	}
	const timeToListen = 200 * time.Millisecond
	wait := time.Duration(probe.InitialDelaySeconds)*time.Second + timeToListen
	for failures := int32(0); ; wait = time.Duration(probe.PeriodSeconds) * time.Second {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		if failures++; p.passes(ctx, probe) {
			failures = 0
		}
		if (failures == 0 || failures >= probe.FailureThreshold) && !report(failures == 0) {
			return
		}
	}
}

func (p *probes) passes(ctx context.Context, probe *corev1.Probe) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(probe.TimeoutSeconds)*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://pod"+probe.HTTPGet.Path, http.NoBody)
	if err != nil {
		return false
	}
	response, err := p.client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode < http.StatusBadRequest
}
