package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/overview"
)

const pollInterval = 250 * time.Millisecond

// display shows a few lines that change: in place on a terminal, and elsewhere each as it changes.
type display struct {
	out   io.Writer
	shown []string
	rows  int
}

func newDisplay(out io.Writer) *display { return &display{out: out} }

func (d *display) show(lines []string) {
	if slices.Equal(lines, d.shown) {
		return
	}
	var text strings.Builder
	width := 0
	if file, ok := d.out.(*os.File); ok {
		width, _, _ = term.GetSize(int(file.Fd()))
	}
	if d.rows > 0 {
		fmt.Fprintf(&text, "\x1b[%dA\x1b[J", d.rows)
	}
	d.rows = 0
	for _, line := range lines {
		if width > 0 {
			d.rows += 1 + max(len([]rune(line))-1, 0)/width
		} else if slices.Contains(d.shown, line) {
			continue
		}
		text.WriteString(printers.EscapeTerminal(strings.ReplaceAll(line, "\n", " ")) + "\n")
	}
	d.shown = lines
	fmt.Fprint(d.out, text.String())
}

// poll calls check until it is done or ctx ends. A hub that restarts meanwhile is waited for.
// waitingFor says what was still lacking at a timeout.
func poll(ctx context.Context, check func() (done bool, waitingFor string, err error)) error {
	var last string
	for reached := false; ; {
		done, waitingFor, err := check()
		var network *url.Error
		switch {
		case err == nil && done:
			return nil
		case err == nil:
			reached, last = true, waitingFor
		case ctx.Err() != nil:
		case reached && (errors.As(err, &network) || apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err)):
			last = err.Error()
		default:
			return err
		}
		select {
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return fmt.Errorf("gave up at --timeout: %s", cmp.Or(last, "the hub did not answer"))
			}
			return errors.New("interrupted")
		case <-time.After(pollInterval):
		}
	}
}

// awaitRecord returns the target's record once it describes the object as it is now, and done accepts it.
func (t *target) awaitRecord(ctx context.Context, done func(*v1alpha1.Distribution) bool) (r *v1alpha1.Distribution, err error) {
	// An edit of an override or a ConfigMap shows in no generation, so it is given a moment to arrive.
	began := time.Now()
	err = poll(ctx, func() (bool, string, error) {
		object, err := t.hub.Get(ctx, t.resource, t.ref.Namespace, t.ref.Name)
		if err != nil {
			return false, "", err
		}
		if r, err = t.record(ctx); errors.Is(err, errNoRecord) && time.Since(began) < 3*time.Second {
			return false, err.Error(), nil
		} else if err != nil {
			return false, "", err
		}
		if object != nil && (r.Spec.UID != object.UID || r.Status.ObjectGeneration < object.Generation) || time.Since(began) < pollInterval {
			return false, "the hub has not yet looked at the last change", nil
		}
		return done(r), overview.ObjectOf(r).Message, nil
	})
	return r, err
}

// confirm asks before something that cannot be undone. Without a terminal there is nobody to ask.
func confirm(in io.Reader, out io.Writer, question string) bool {
	if !isTerminal(in) {
		return false
	}
	fmt.Fprintf(out, "%s [y/N] ", question)
	answer, _ := bufio.NewReader(in).ReadString('\n')
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}
