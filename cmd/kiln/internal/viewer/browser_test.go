package viewer_test

import (
	"bytes"
	"context"
	"encoding/json"
	"html"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/kiln/kiln/cmd/kiln/internal/viewer"
	"github.com/kiln/kiln/internal/testing/testenv"
)

const markup = `</script><b>"a" & <!--`

// drive opens a scene in Chromium, and returns what testdata/drive.js saw.
func drive(t *testing.T, scene viewer.Scene, flags ...string) map[string]any {
	t.Helper()
	return browse(t, func(w io.Writer) error { return viewer.Write(w, scene) }, "testdata/drive.js", flags...)
}

func browse(t *testing.T, write func(io.Writer) error, driver string, flags ...string) map[string]any {
	t.Helper()
	if testing.Short() {
		t.Skip("starts a browser")
	}
	chromium := testenv.Tool(t, "chromium")
	var page bytes.Buffer
	if err := write(&page); err != nil {
		t.Fatal(err)
	}
	script, err := os.ReadFile(driver)
	if err != nil {
		t.Fatal(err)
	}
	page.WriteString("<script>" + string(script) + "</script>")
	dir := t.TempDir()
	path := filepath.Join(dir, "page.html")
	if err := os.WriteFile(path, page.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	flags = append(flags, "--headless", "--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--no-first-run",
		"--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir="+filepath.Join(dir, "profile"),
		"--window-size=900,600", "--virtual-time-budget=5000", "--dump-dom")
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var log bytes.Buffer
	browser := exec.CommandContext(ctx, chromium, append(flags, path)...)
	browser.Stderr, browser.WaitDelay = &log, 10*time.Second
	dom, err := browser.Output()
	match := regexp.MustCompile(`<pre id="seen">(.*?)</pre>`).FindSubmatch(dom)
	if match == nil {
		t.Fatalf("the page reported nothing: %v\n%s", err, &log)
	}
	var seen map[string]any
	if err := json.Unmarshal([]byte(html.UnescapeString(string(match[1]))), &seen); err != nil {
		t.Fatal(err)
	}
	return seen
}

// halves is a square, red in the west and blue in the east, too small for
// float32 to resolve so far from the origin.
func halves() viewer.Scene {
	scene := viewer.Scene{Title: markup}
	var labels []int32
	for i := range 2500 {
		scene.XYZ = append(scene.XYZ, 5e6+float64(i%50)/1000, 6e6+float64(i/50)/1000, 100)
		labels = append(labels, int32(i%50/25))
	}
	classes := []viewer.Class{{Name: markup, Color: [3]uint8{255, 0, 0}}, {Name: "East", Color: [3]uint8{0, 0, 255}}}
	scene.Colorings = []viewer.Coloring{
		viewer.Classes("Side", labels, func(label int32) viewer.Class { return classes[label] }), viewer.Height(),
	}
	return scene
}

func TestPageInBrowser(t *testing.T) {
	want := map[string]any{
		"message": "", "heading": markup, "legend": markup + "1,250East1,250",
		"draws": true, "turns": true, "pans": true, "zooms": true, "keys": true, "pinches": true, "centres": true,
		"tip":     "x|5000000.049000|y|6000000.049000|z|100.000000|Side|East",
		"filters": true, "recolours": true, "status": "1,250 of 2,500 points", "restored": "2,500 points",
	}
	if got := drive(t, halves()); !maps.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestPageSaysWhyItIsBlank(t *testing.T) {
	for want, seen := range map[string]map[string]any{
		"needs WebGL 2": drive(t, halves(), "--disable-3d-apis"),
		"no points":     drive(t, viewer.Scene{}),
	} {
		if message, _ := seen["message"].(string); !regexp.MustCompile(want).MatchString(message) {
			t.Errorf("got the message %q, want one with %q", message, want)
		}
	}
}
