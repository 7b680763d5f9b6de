package process

import "syscall"

// attributes keep a terminal's Ctrl-C for the parent, which stops its children in order, and
// kill the child if the parent dies first.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
