// Command bench measures Flotilla beside the floor, which is a client writing
// straight to every member. It runs on Linux, and only on loopback.
//
//	go run ./test/bench -binary ./flotilla
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"
)

type options struct {
	binary                    string
	members, objects, updates int
	floor                     bool
	workloads, simulated      bool
	release                   string
	tenant, override, answers bool
	statuses, quick           bool
	pods                      int
	slow                      time.Duration
	unmanaged                 int
	profile                   string
}

func main() {
	var o options
	flag.StringVar(&o.binary, "binary", "./flotilla", "the flotilla binary")
	flag.IntVar(&o.members, "members", 10, "how many members")
	flag.IntVar(&o.objects, "objects", 500, "how many Deployments")
	flag.IntVar(&o.updates, "updates", 100, "how many single changes to time")
	flag.BoolVar(&o.floor, "floor", true, "measure the floor too")
	flag.BoolVar(&o.workloads, "workloads", false, "use the demo's members, whose pods become ready, and count the hub's writes in a rollout")
	flag.BoolVar(&o.simulated, "simulated", false, "use simulated members, which are not API servers, and whose Deployments roll out in three changes of status")
	flag.BoolVar(&o.tenant, "tenant", false, "write the Deployments to the hub as a user with the role edit in their namespace")
	flag.BoolVar(&o.override, "override", false, "add an Override that differs in every member")
	flag.BoolVar(&o.answers, "answers", false, "time status, diff and the dashboard")
	flag.BoolVar(&o.statuses, "statuses", false, "measure the hub's CPU for a change of status in one member, and in all; needs -simulated")
	flag.BoolVar(&o.quick, "quick", false, "leave out the restart and the deletion")
	flag.IntVar(&o.pods, "pods", 0, "only compare listing so many pods through the hub with asking the members directly; needs kubectl")
	flag.StringVar(&o.release, "release", "", "only compare a release of deployments or configmaps in three stages with the same change unstaged; deployments need -workloads or -simulated")
	flag.DurationVar(&o.slow, "slow", 0, "add a simulated member that takes this long to answer a write")
	flag.IntVar(&o.unmanaged, "unmanaged", 0, "add so many objects of its own to one member, and measure the hub's memory again")
	flag.StringVar(&o.profile, "profile", "", "write a CPU profile of the hub during the creations to this file, and those of its heap, of lone changes of status and of the deletions beside it")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	err := run(ctx, o)
	cancel()
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	if o.members < 1 || o.objects < 1 {
		return errors.New("-members and -objects must be at least 1")
	}
	if o.release != "" && o.release != "configmaps" && (o.release != "deployments" || !o.workloads && !o.simulated) {
		return errors.New("-release must be configmaps, or deployments together with -workloads or -simulated")
	}
	if o.pods > 0 && (o.simulated || o.workloads) {
		return errors.New("-pods needs the default members")
	}
	if o.statuses && (!o.simulated || o.slow > 0) {
		return errors.New("-statuses needs -simulated, without -slow")
	}
	floor := &figures{}
	if o.floor && !o.simulated && !o.workloads && o.release == "" && o.pods == 0 {
		if err := measure(ctx, o, false, floor); err != nil {
			return fmt.Errorf("measuring the floor: %w", err)
		}
	}
	flotilla := &figures{}
	err := measure(ctx, o, true, flotilla)

	members := "members"
	if o.simulated {
		members = "simulated members"
	}
	what := fmt.Sprintf("%d %ss by", o.objects, o.subject().resource.Kind)
	if o.pods > 0 {
		what = fmt.Sprint(o.pods, " pods in")
	}
	fmt.Printf("| %s %d %s | floor | Flotilla |\n| --- | --- | --- |\n", what, o.members, members)
	for _, name := range flotilla.names {
		fmt.Printf("| %s | %s | %s |\n", name, floor.text(name), flotilla.text(name))
	}
	return err
}

// figures are results, in the order in which they were taken.
type figures struct {
	names  []string
	values []float64
}

func (f *figures) add(name string, value float64) {
	f.names, f.values = append(f.names, name), append(f.values, value)
	fmt.Fprintf(os.Stderr, "%s: %s\n", name, f.text(name))
}

func (f *figures) text(name string) string {
	i := slices.Index(f.names, name)
	if i < 0 {
		return ""
	}
	if f.values[i] >= 100 {
		return fmt.Sprintf("%.0f", f.values[i])
	}
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%.2f", f.values[i]), "0"), ".")
}
