package hub

import "testing"

func TestGrowth(t *testing.T) {
	for name, c := range map[string]struct{ liveMiB, members, want int }{
		"before the first collection":     {0, 0, mostGrowth},
		"a small heap":                    {100, 10, mostGrowth},
		"a fixed headroom in between":     {250, 10, 51},
		"a large heap":                    {2000, smallFleet, leastGrowth},
		"a large fleet":                   {1000, 1000, 131},
		"a large fleet's very large heap": {8000, 1000, leastGrowth},
	} {
		if got := growth(int64(c.liveMiB)<<20, c.members); got != c.want {
			t.Errorf("%s: GOGC is %d, want %d", name, got, c.want)
		}
	}
}
