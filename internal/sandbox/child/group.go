// Package child runs processes that must not outlive their parent, for the demo and the tests.
//
// A parent that is killed cannot tidy up, and only Linux can tell a child about it. So each Group has a
// reaper: a process that reads process IDs from a pipe, and kills them when the pipe closes.
package child

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// A Group is a set of processes that end with this one.
type Group struct {
	reaper *exec.Cmd
	pipe   io.WriteCloser
}

// NewGroup starts a reaper from the flotilla binary. It gives processes grace to end on SIGTERM before
// it kills them. If scratch is not empty, that directory is removed last.
func NewGroup(binary, scratch string, grace time.Duration) (*Group, error) {
	reaper := exec.Command(binary, "sandbox", "reaper", "--remove="+scratch, "--grace="+grace.String())
	reaper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := reaper.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := reaper.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", binary, err)
	}
	return &Group{reaper: reaper, pipe: pipe}, nil
}

// Start starts cmd in a process group of its own, so that Ctrl-C reaches only the parent.
func (g *Group) Start(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	_, err := fmt.Fprintln(g.pipe, p.Pid())
	go func() {
		p.err = cmd.Wait()
		_, _ = fmt.Fprintln(g.pipe, -p.Pid())
		close(p.done)
	}()
	if err != nil {
		p.Kill()
		return nil, fmt.Errorf("the reaper has ended: %w", err)
	}
	return p, nil
}

// StartLogged starts a program whose output is appended to the file log.
func (g *Group) StartLogged(log, program string, args ...string) (*Process, error) {
	file, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = file, file
	return g.Start(cmd)
}

// Close ends what still runs and removes the scratch directory.
func (g *Group) Close() error {
	return errors.Join(g.pipe.Close(), g.reaper.Wait())
}

// Reap is the reaper. Each line of pids is a process that has started or, negated, one that has ended.
func Reap(pids io.Reader, scratch string, grace time.Duration) error {
	running := map[int]bool{}
	for lines := bufio.NewScanner(pids); lines.Scan(); {
		// To kill(2), the groups 0 and 1 mean "mine" and "all".
		if pid, _ := strconv.Atoi(lines.Text()); pid > 1 {
			running[pid] = true
		} else {
			delete(running, -pid)
		}
	}
	signalAll(running, syscall.SIGTERM, grace)
	// Even this wait is bounded, because a zombie that nobody collects looks alive.
	signalAll(running, syscall.SIGKILL, 2*time.Second)
	return os.RemoveAll(scratch)
}

// signalAll signals each process group, and forgets those that end within the limit.
func signalAll(running map[int]bool, signal syscall.Signal, limit time.Duration) {
	for pid := range running {
		_ = syscall.Kill(-pid, signal)
	}
	for deadline := time.Now().Add(limit); len(running) > 0 && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		maps.DeleteFunc(running, func(pid int, _ bool) bool { return syscall.Kill(-pid, 0) != nil })
	}
}
