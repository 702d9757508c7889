package testfleet

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/etcd/server/v3/embed"

	"github.com/flotilla-k8s/flotilla/internal/sandbox/child"
)

// run is what all tests of one process share.
type run struct {
	binary string
	dir    string
	group  *child.Group
	// etcd is nil unless a test has needed stockEtcd.
	etcd *embed.Etcd
}

func (r *run) close() error {
	// etcd exits the process if it finds its directory gone.
	if r.etcd != nil {
		r.etcd.Close()
	}
	return r.group.Close()
}

var (
	started    *run
	currentRun = sync.OnceValues(startRun)
)

// Main is a package's TestMain.
func Main(m *testing.M) {
	// Tests mostly wait, so slots limit them, not the number of cores. -parallel on the command line still wins.
	_ = flag.Set("test.parallel", "1000")
	code := m.Run()
	if started != nil {
		if err := started.close(); err != nil {
			fmt.Fprintln(os.Stderr, "cleaning up:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// skipIfShort keeps `go test -short` from building the binary or starting a server.
func skipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("skipped: this test runs the binary, and -short is set")
	}
}

func theRun(t testing.TB) *run {
	t.Helper()
	skipIfShort(t)
	r, err := currentRun()
	must(t, err)
	return r
}

func startRun() (*run, error) {
	binary, err := build()
	if err != nil {
		return nil, err
	}
	// Not t.TempDir: servers outlive tests, and a Unix socket's path must be short.
	dir, err := os.MkdirTemp("", "flotilla-e2e-")
	if err != nil {
		return nil, err
	}
	scratch := dir
	if os.Getenv("FLOTILLA_KEEP") == "1" {
		fmt.Fprintln(os.Stderr, "keeping", dir)
		scratch = ""
	}
	group, err := child.NewGroup(binary, scratch, 0)
	if err != nil {
		return nil, err
	}
	started = &run{binary: binary, dir: dir, group: group}
	return started, nil
}

var moduleRoot = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("no go.mod above the working directory: %w", fs.ErrNotExist)
})

func build() (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	// go test reuses a result until something that the test opened changes.
	for _, dir := range []string{"api", "app", "cmd", "internal", "platform"} {
		_ = filepath.WalkDir(filepath.Join(root, dir), func(string, fs.DirEntry, error) error { return nil })
	}
	if binary := os.Getenv("FLOTILLA_BINARY"); binary != "" {
		return filepath.Abs(binary)
	}
	// With a fixed path, an unchanged binary is not linked again.
	binary := filepath.Join(root, "dist", "e2e", "flotilla")
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "./cmd/flotilla")
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building flotilla: %w\n%s", err, output)
	}
	return binary, nil
}

// lessGarbageCollection trades memory for processor time, of which the tests are short.
const lessGarbageCollection = "GOGC=200"

// Binary returns the path of the flotilla binary.
func Binary(t testing.TB) string {
	t.Helper()
	return theRun(t).binary
}

// Path returns the path of a file in this repository.
func Path(t testing.TB, elements ...string) string {
	t.Helper()
	root, err := moduleRoot()
	must(t, err)
	return filepath.Join(root, filepath.Join(elements...))
}

// TempDir is like t.TempDir, with a path short enough for a Unix socket. It lasts until the run ends.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp(theRun(t).dir, "")
	must(t, err)
	return dir
}

// WriteFile stores text in a new file, and returns its path.
func WriteFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(TempDir(t), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// FreeAddress returns a loopback host:port that nothing listens on.
func FreeAddress(t testing.TB) string {
	t.Helper()
	address, err := child.FreeAddress()
	must(t, err)
	return address
}

var (
	// Tests wait for timers, so several share a core. More than these finish no sooner, and starve one another's servers.
	freshSlots  = make(chan struct{}, runtime.GOMAXPROCS(0)+1)
	sharedSlots = make(chan struct{}, runtime.GOMAXPROCS(0)+1)
	slotHolders sync.Map
)

// Slot waits until the test may start servers. New, StartHub and StartMember call it.
func Slot(t testing.TB) { acquire(t, freshSlots) }

// acquire takes a slot until the test ends, unless the test or a parent of it holds one.
func acquire(t testing.TB, slots chan struct{}) {
	skipIfShort(t)
	parts := strings.Split(t.Name(), "/")
	for i := range parts {
		if _, held := slotHolders.Load(strings.Join(parts[:i+1], "/")); held {
			return
		}
	}
	slots <- struct{}{}
	slotHolders.Store(t.Name(), true)
	t.Cleanup(func() {
		slotHolders.Delete(t.Name())
		<-slots
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
