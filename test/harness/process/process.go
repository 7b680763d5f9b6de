// Package process runs child processes that log to a file and do not outlive their parent.
package process

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Process is a running or finished child.
type Process struct {
	// Log is the file with its output.
	Log string

	command *exec.Cmd
	done    chan struct{}
}

// Start runs a program with nothing but env, so that it cannot pick up an ambient kubeconfig.
func Start(log string, env []string, program string, args ...string) (*Process, error) {
	output, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer output.Close()

	command := exec.Command(program, args...) //nolint:noctx // Ended by Stop or Kill.
	command.Env = append([]string{}, env...)
	command.Stdout, command.Stderr, command.SysProcAttr = output, output, attributes()
	if err := command.Start(); err != nil {
		return nil, err
	}
	p := &Process{Log: log, command: command, done: make(chan struct{})}
	go func() {
		_ = command.Wait() // ExitCode has the result.
		close(p.done)
	}()
	return p, nil
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// ExitCode waits for the end. A signal counts as 128 and its number, as in a container's status.
func (p *Process) ExitCode() int {
	<-p.done
	if status, ok := p.command.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.command.ProcessState.ExitCode()
}

// Stop sends SIGTERM, then SIGKILL after the grace period, and waits for the end.
func (p *Process) Stop(grace time.Duration) {
	_ = p.command.Process.Signal(syscall.SIGTERM) // Fails only if it has ended already.
	select {
	case <-p.done:
	case <-time.After(grace):
		p.Kill()
	}
}

// Kill sends SIGKILL and waits for the end.
func (p *Process) Kill() {
	_ = p.command.Process.Kill() // Fails only if it has ended already.
	<-p.done
}

// Logged reports whether the log has some text.
func (p *Process) Logged(text string) bool {
	content, err := os.ReadFile(p.Log)
	return err == nil && strings.Contains(string(content), text)
}

// Tail returns the end of the log.
func (p *Process) Tail() string {
	const length = 3000
	content, err := os.ReadFile(p.Log)
	if err != nil {
		return err.Error()
	}
	return string(content[max(0, len(content)-length):])
}

// PeakMemory returns the most resident memory that the process has had, in MiB. It needs Linux.
func (p *Process) PeakMemory() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.command.Process.Pid))
	if err != nil {
		return 0, err
	}
	var kibibytes float64
	_, after, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(after, &kibibytes)
	return kibibytes / 1024, err
}

// CPUTime returns the processor time that the process has used. It needs Linux.
func (p *Process) CPUTime() (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.command.Process.Pid))
	if err != nil {
		return 0, err
	}
	const tick, userField = 10 * time.Millisecond, 13
	var user, system int64
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[userField:], " "), &user, &system)
	return time.Duration(user+system) * tick, err
}
