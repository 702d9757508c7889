package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/sandbox/child"
)

// server is a hub or a member.
type server struct {
	name       string
	kubeconfig string
	config     *rest.Config
	client     *kube.Client
	// It has one of these two.
	process   *child.Process
	simulated *simulated
}

// lab is the servers of one measurement, with their data in memory where the system has room for it.
type lab struct {
	options
	dir     string
	group   *child.Group
	hub     *server
	address string
	fleet   []*server
}

func newLab(o options) (l *lab, err error) {
	l = &lab{options: o}
	if l.binary, err = filepath.Abs(o.binary); err != nil {
		return nil, err
	}
	if l.dir, err = os.MkdirTemp("/dev/shm", "flotilla-bench-"); err != nil {
		return nil, err
	}
	if l.group, err = child.NewGroup(l.binary, l.dir, 0); err != nil {
		_ = os.Remove(l.dir)
		return nil, fmt.Errorf("%w; build the binary with `go build ./cmd/flotilla`", err)
	}
	return l, nil
}

func (l *lab) start(ctx context.Context, name, readyPath string, args ...string) (s *server, err error) {
	data, log := filepath.Join(l.dir, name), filepath.Join(l.dir, name+".log")
	s = &server{name: name, kubeconfig: filepath.Join(data, "admin.kubeconfig")}
	if s.process, err = l.group.StartLogged(log, l.binary, append(args, "--data-dir="+data)...); err != nil {
		return nil, err
	}
	if err := s.process.Await(ctx, child.Serves(s.kubeconfig, readyPath)); err != nil {
		return nil, fmt.Errorf("starting %s: %w\n%s", name, err, child.Tail(log, 5))
	}
	if s.config, err = clientcmd.BuildConfigFromFlags("", s.kubeconfig); err != nil {
		return nil, err
	}
	s.client, err = kube.NewClient(s.config, nil)
	if err == nil {
		s.client = s.client.As("bench")
	}
	return s, err
}

func (l *lab) startHub(ctx context.Context) (err error) {
	if l.address == "" {
		if l.address, err = child.FreeAddress(); err != nil {
			return err
		}
	}
	args := []string{"serve", "--listen=" + l.address}
	if l.profile != "" || l.pods > 0 {
		args = append(args, "--apiserver-arg-overrides=--profiling=true")
	}
	l.hub, err = l.start(ctx, "hub", "/readyz", args...)
	return err
}

func (l *lab) startMembers(ctx context.Context) error {
	l.fleet = make([]*server, l.members)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for i := range l.fleet {
		name := fmt.Sprint("m", i+1)
		group.Go(func() (err error) {
			if l.simulated {
				l.fleet[i], err = simulate(ctx, name, 0)
				return err
			}
			l.fleet[i], err = l.start(groupCtx, name, "/readyz", "sandbox", "member", name, fmt.Sprint("--number=", i+1), fmt.Sprint("--bare=", !l.workloads))
			return err
		})
	}
	return group.Wait()
}

func (l *lab) join(ctx context.Context, m *server) error {
	if m.process == nil {
		return register(ctx, l.hub.client, m)
	}
	output, err := exec.CommandContext(ctx, l.binary, "join", m.name, "--cluster-kubeconfig="+m.kubeconfig, "--kubeconfig="+l.hub.kubeconfig).CombinedOutput()
	if err != nil {
		return fmt.Errorf("joining %s: %w\n%s", m.name, err, output)
	}
	return nil
}

func (s *server) get(ctx context.Context, uri string) ([]byte, error) {
	config := rest.CopyConfig(s.config)
	config.Timeout = 5 * time.Minute
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	return client.RESTClient().Get().RequestURI(uri).DoRaw(ctx)
}

var (
	writeSeries = regexp.MustCompile(`^apiserver_request_total\{.*verb="(POST|PUT|PATCH|APPLY|DELETE)"`)
	notWrites   = regexp.MustCompile(`resource="(leases|\w*reviews)"`)
)

// writes counts the write requests that the servers have served, leases and reviews aside.
func writes(ctx context.Context, servers ...*server) (float64, error) {
	return metric(ctx, func(series string) bool { return writeSeries.MatchString(series) && !notWrites.MatchString(series) }, servers...)
}

func metric(ctx context.Context, keep func(series string) bool, servers ...*server) (sum float64, err error) {
	for _, s := range servers {
		text, err := s.get(ctx, "/metrics")
		if err != nil {
			return 0, err
		}
		for line := range strings.Lines(string(text)) {
			if keep(line) {
				value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
				sum += value
			}
		}
	}
	return sum, nil
}

// cpu returns the processor time that the server has used.
func (s *server) cpu() time.Duration {
	const tick = 10 * time.Millisecond
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.process.Pid()))
	_, rest, _ := strings.Cut(string(stat), ") ")
	var total time.Duration
	if fields := strings.Fields(rest); len(fields) > 12 {
		for _, field := range fields[11:13] {
			ticks, _ := strconv.Atoi(field)
			total += time.Duration(ticks) * tick
		}
	}
	return total
}

// coresAtRest leaves the server alone for a while, and returns its use of the processor meanwhile.
func (s *server) coresAtRest() float64 {
	const rest = 20 * time.Second
	before := s.cpu()
	time.Sleep(rest)
	return float64(s.cpu()-before) / float64(rest)
}

// memory returns VmRSS, or VmHWM for its peak, in MiB.
func (s *server) memory(field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Pid()))
	_, rest, _ := strings.Cut(string(status), field+":")
	var kib float64
	_, _ = fmt.Sscan(rest, &kib)
	return kib / 1024
}

// settle waits until the server's use of the processor has been low, or level, for a while, and returns that use in cores.
func (s *server) settle(ctx context.Context) (float64, error) {
	const period, idle = 3 * time.Second, 0.2
	for least, rounds := 1e9, 0; ; {
		before := s.cpu()
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(period):
		}
		cores := float64(s.cpu()-before) / float64(period)
		// Hundreds of members cost something even at rest.
		if least = min(least, cores); cores < 2*idle {
			rounds++
		}
		if cores < idle || rounds > 4 {
			return least, nil
		}
	}
}
