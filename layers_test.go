package kiln_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const (
	domains = `sparse|umap|hdbscan|crypto|fhe|onnx|text`
	blocks  = `nn|ml|knn`
)

// forbidden lists what may not be linked into what, directly or not. Each pattern
// matches a directory of the module, and all below it.
var forbidden = []struct{ why, from, to string }{
	{"the core knows no domain", `tensor|kernel|formats|internal/(array|par|cpu|gpu|mem)`, domains + `|` + blocks + `|internal/(app|columns)`},
	{"reading a file needs no session and no driver", `formats`, `tensor|kernel|internal/gpu`},
	{"shared blocks serve the domains", blocks, domains},
	{"a program that uses one domain compiles no other", `sparse`, `umap|crypto|fhe|knn`},
	{"a program that uses one domain compiles no other", `umap`, `sparse|crypto|fhe`},
	{"a program that uses one domain compiles no other", `crypto`, `sparse|umap|fhe|` + blocks},
	{"a program that uses one domain compiles no other", `fhe`, `sparse|umap|crypto|` + blocks},
	{"a program that uses one domain compiles no other", `onnx`, `sparse|umap|crypto|fhe|knn`},
	{"an op touches no driver, and a back end no op", `internal/gpu/(prim|tiling)|\w+/internal/gpu`, `tensor$|internal/gpu/(driver|render)`},
	{"an op touches no driver, and a back end no op", `internal/gpu$|internal/gpu/(driver|render|ir)`, `tensor|internal/gpu/prim`},
	{"only front ends run jobs", `tensor|formats|` + domains + `|` + blocks, `internal/app`},
	{"stand-ins are never a back end", `tensor|formats|cmd|capi|examples|internal/(app|gpu|cpu)|` + domains + `|` + blocks, `internal/testing`},
}

func TestForbiddenImports(t *testing.T) {
	if testing.Short() {
		t.Skip("imports do not depend on the CPU")
	}
	under := func(pattern string) *regexp.Regexp {
		return regexp.MustCompile(`^github.com/kiln/kiln/(` + pattern + `)($|/)`)
	}
	for _, target := range [][2]string{{"linux", "amd64"}, {"darwin", "arm64"}, {"windows", "amd64"}} {
		list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")
		list.Env = append(os.Environ(), "GOOS="+target[0], "GOARCH="+target[1], "CGO_ENABLED=1") // without cgo, capi is not listed
		lines, err := list.Output()
		if err != nil {
			t.Fatalf("go list for %v: %v", target, err)
		}
		for _, rule := range forbidden {
			from, to, matched := under(rule.from), under(rule.to), false
			for line := range strings.Lines(string(lines)) {
				paths := strings.Fields(line)
				if !from.MatchString(paths[0]) {
					continue
				}
				matched = true
				for _, dependency := range paths[1:] {
					if to.MatchString(dependency) {
						t.Errorf("on %v, %s links %s: %s", target, paths[0], dependency, rule.why)
					}
				}
			}
			if !matched {
				t.Errorf("no package matches %s", rule.from)
			}
		}
	}
}
