//go:build !linux

package process

import "syscall"

// attributes leave the child in the terminal's process group: only Linux can tie it to its parent.
func attributes() *syscall.SysProcAttr { return nil }
