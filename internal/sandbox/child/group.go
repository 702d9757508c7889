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

// NewGroup starts a reaper from the flotilla binary. If scratch is not empty, that directory is removed last.
func NewGroup(binary, scratch string) (*Group, error) {
	reaper := exec.Command(binary, "sandbox", "reaper", "--remove="+scratch)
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

// Close kills what still runs and removes the scratch directory.
func (g *Group) Close() error {
	return errors.Join(g.pipe.Close(), g.reaper.Wait())
}

// Reap is the reaper. Each line of pids is a process that has started or, negated, one that has ended.
func Reap(pids io.Reader, scratch string) error {
	running := map[int]bool{}
	for lines := bufio.NewScanner(pids); lines.Scan(); {
		// To kill(2), the groups 0 and 1 mean "mine" and "all".
		if pid, _ := strconv.Atoi(lines.Text()); pid > 1 {
			running[pid] = true
		} else {
			delete(running, -pid)
		}
	}
	for pid := range running {
		_ = syscall.Kill(-pid, syscall.SIGKILL)
	}
	// The wait is bounded because a zombie that nobody collects looks alive.
	deadline := time.Now().Add(2 * time.Second)
	for pid := range running {
		for syscall.Kill(pid, 0) == nil && time.Now().Before(deadline) {
			time.Sleep(10 * time.Millisecond)
		}
	}
	return os.RemoveAll(scratch)
}
