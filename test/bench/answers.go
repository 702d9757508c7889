package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// timeAnswers times the commands that read the whole fleet, from the start of the process.
func (m *measurement) timeAnswers() {
	changed := filepath.Join(m.dir, "changed.json")
	m.do(func() error { return os.WriteFile(changed, deployment(appName(0), 1000), 0o600) })
	m.timeAnswer("status", func() error { return m.ask("status") })
	m.timeAnswer("diff of one changed Deployment", func() error { return m.ask("diff", "-n", "bench", "-f", changed) })
	m.timeAnswer("the dashboard's first full page", m.openDashboard)
	m.timeAnswer("diff of the whole fleet", func() error { return m.ask("diff") })
}

func (m *measurement) timeAnswer(what string, ask func() error) {
	m.settle()
	began := time.Now()
	m.do(ask)
	m.report(what+", ms", milliseconds(time.Since(began)))
}

func (m *measurement) command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, m.binary, append(args, "--kubeconfig="+m.hub.kubeconfig)...)
}

func (m *measurement) ask(args ...string) error {
	output, err := m.command(m.ctx, args...).CombinedOutput()
	// A diff that finds a change exits with 1.
	if err != nil && !strings.Contains(string(output), "Copies: ") {
		return fmt.Errorf("%s: %w\n%.1000s", args[0], err, output)
	}
	return nil
}

// openDashboard returns when the page's stream has brought every object.
func (m *measurement) openDashboard() error {
	ctx, stop := context.WithCancel(m.ctx)
	defer stop()
	cmd := m.command(ctx, "dashboard")
	output, err := cmd.StdoutPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		return err
	}
	defer func() { stop(); _ = cmd.Wait() }()
	var link string
	if _, err := fmt.Fscanf(output, "Open %s", &link); err != nil {
		return fmt.Errorf("reading the dashboard's link: %w", err)
	}
	response, err := http.Get(link + "events")
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	for events := bufio.NewReader(response.Body); ; {
		if line, err := events.ReadString('\n'); err != nil || strings.Contains(line, `"loading":false`) {
			return err
		}
	}
}
