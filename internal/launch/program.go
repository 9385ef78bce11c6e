package launch

import (
	"os"
	"syscall"
)

// Program is any other process, such as an agent or a kubelet.
type Program struct {
	process *process
	log     output
}

// Start returns as soon as the process exists.
func Start(program string, args ...string) (p *Program, err error) {
	p = &Program{}
	p.process, err = startProcess(program, args, &p.log)
	return p, err
}

// PID returns the process's id.
func (p *Program) PID() int { return p.process.cmd.Process.Pid }

// Signal does nothing to a process that has ended.
func (p *Program) Signal(s os.Signal) { p.process.signal(s) }

// Exited reports whether the process has ended.
func (p *Program) Exited() bool { return p.process.exited() }

// Log returns what the process has written to standard output and standard error so far.
func (p *Program) Log() string { return p.log.String() }

// Kill ends the process with SIGKILL and waits until it is gone.
func (p *Program) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.process.done
}
