package sim

import "time"

// process is one run of the program in a pod. It behaves as those in test/harness/fixtures do.
type process struct {
	startedAt time.Duration
	// workingSince is when it had started up and had its lock, if it needs one.
	workingSince time.Duration

	// goodConfig is whether the ConfigMap that all releases read was good at its start.
	goodConfig bool

	// identity is what it writes into a Lease.
	identity string
	// firstTry and nextTry are when it asks for the lock, or renews it.
	firstTry, nextTry time.Duration
}

func (p *podWorker) newProcess() *process {
	begins := p.now + p.jitter(p.task.name, 100*time.Millisecond, 400*time.Millisecond)
	if p.SlowStart {
		begins += slowStartTime
	}
	if p.release.behaviour == LongStart {
		begins += longStartTime
	}
	return &process{goodConfig: p.configIsGood(), startedAt: p.now, workingSince: never, identity: p.pod + "_" + p.newUUID(), firstTry: begins, nextTry: begins}
}

func (p *podWorker) leads() bool { return p.process != nil && p.process.workingSince != never }

// started reports whether the container runs, and has passed its startup probe if it has one.
func (p *podWorker) started() bool {
	return p.process != nil && (p.release.behaviour != LongStart || p.now >= p.process.firstTry)
}

// runProgram says what the kubelet's probes find.
func (p *podWorker) runProgram() (isReady, exited bool) {
	const crashTime, probePeriod = 500 * time.Millisecond, time.Second
	process, behaviour := p.process, p.release.behaviour
	if behaviour == Crashes || p.now < p.sickUntil {
		return p.status.Ready, p.reached(process.startedAt + crashTime)
	}
	if p.reached(process.nextTry) {
		if p.tryLock() && !p.leads() {
			if process.workingSince = p.now; p.hasLock() {
				p.logf("pod %s leads", p.pod)
			}
		}
		p.task.wakeAt(process.nextTry)
	}
	if !p.leads() {
		probedFrom := process.startedAt
		if behaviour == LongStart {
			probedFrom = process.firstTry
		}
		return false, p.Liveness && p.reached(probedFrom+livenessBudget)
	}
	if behaviour.works() && p.release.schema > p.owner.schema {
		p.owner.schema = p.release.schema
		p.noteLostWayBack()
	}
	if p.release.schema < p.owner.schema {
		return false, p.reached(process.workingSince + crashTime)
	}
	isReady = p.reached(process.workingSince+probePeriod/2) && process.goodConfig && !p.interference.active(DependencyAway)
	switch behaviour {
	case NeverReady:
		return false, false
	case CrashesSoon:
		return isReady, p.reached(process.workingSince + Soon)
	case CrashesLater:
		return isReady, p.reached(process.workingSince + Later)
	case HangsLater:
		return isReady && !p.reached(process.workingSince+Later+3*probePeriod), false
	default:
		return isReady, false
	}
}
