package sim

import "time"

// process is one run of the program in a pod. It behaves as those in test/fixtures do.
type process struct {
	startedAt time.Duration
	// workingSince is when it had started up and had its lock, if it needs one.
	workingSince time.Duration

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
	return &process{startedAt: p.now, workingSince: never, identity: p.pod + "_" + p.newUUID(), firstTry: begins, nextTry: begins}
}

func (p *podWorker) leads() bool { return p.process != nil && p.process.workingSince != never }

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
		return false, p.Liveness && p.reached(process.startedAt+livenessBudget)
	}
	isReady = p.reached(process.workingSince + probePeriod/2)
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
