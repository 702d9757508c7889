package demo

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
)

const simulated = `
Each member is a real Kubernetes API server with a simulated node: no container runs.
A pod becomes ready at once, unless its image's tag is "broken".`

const guide = `
Try these in another terminal:

  export KUBECONFIG=%[1]s%[2]s

  # The hub looks like one cluster, and the pods are in the members.
  kubectl -n shop get deployments,services
  kubectl -n shop get pods --kubeconfig %[3]s

  # See what a change would do in each member, then make it.
  flotilla diff -f %[4]s
  kubectl apply -f %[4]s

  # Ship a bad image. Only the canary, eu, gets it, and is rolled back after 20 s.
  kubectl -n shop set image deployment/web web=nginx:broken
  flotilla -n shop rollout status deployment/web

The demo is ready. Press Ctrl-C to stop it.`

func (d *demo) printGuide() {
	d.say(simulated)
	if d.Exit {
		d.say("\nThe demo works. Run it without --exit to try it yourself.")
		return
	}
	alias := ""
	if !onPath(d.binary) {
		alias = "\n  alias flotilla=" + quote(quote(d.binary))
	}
	d.say(guide, quote(d.kubeconfig(hubName)), alias, quote(d.kubeconfig(d.members[0])), quote(d.path(changedFile)))
}

// onPath reports whether typing "flotilla" runs this binary, which it does not under go run.
func onPath(binary string) bool {
	path, _ := exec.LookPath("flotilla")
	found, _ := os.Stat(path)
	self, _ := os.Stat(binary)
	return os.SameFile(found, self)
}

var plainWord = regexp.MustCompile(`^[\w./@+-]+$`)

// quote makes a path one word to a shell.
func quote(path string) string {
	if plainWord.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
