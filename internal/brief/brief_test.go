package brief

import "testing"

func TestCut(t *testing.T) {
	for _, c := range []struct {
		text  string
		limit int
		want  string
	}{
		{"fits", 4, "fits"},
		{"too long", 7, "too ..."},
		{"ééééé", 6, "é..."},
		{"too long", 2, ".."},
		{"too long", 0, ""},
	} {
		if got := Cut(c.text, c.limit); got != c.want {
			t.Errorf("Cut(%q, %d) = %q, want %q", c.text, c.limit, got, c.want)
		}
	}
}
