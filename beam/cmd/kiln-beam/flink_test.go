//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kiln/kiln/internal/atomicfile"
	"github.com/kiln/kiln/knn"
)

// Under scripts/with-flink, the tests' jobs go to its cluster and not to Prism.
var (
	flinkDir = os.Getenv("KILN_FLINK_DIR")
	onFlink  = flinkDir != ""
)

func needFlink(t testing.TB) {
	t.Helper()
	if !onFlink {
		t.Skip("it runs under scripts/with-flink, as in scripts/test --full beam")
	}
	needRunner(t)
}

func skipOnFlink(t testing.TB) {
	t.Helper()
	if onFlink {
		t.Skip("it is a test of Prism")
	}
}

func runnerFlags() []string {
	if !onFlink {
		return nil
	}
	return []string{"--runner=flink", "--endpoint=" + os.Getenv("KILN_JOB_SERVER"), "--environment_type=process"}
}

func checkOnlyLoopback() error {
	for _, i := range must(net.Interfaces()) {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return errors.New("the cluster's network has " + i.Name)
		}
	}
	return nil
}

// A task manager's worker does not inherit a test's variables, so the two talk through files in flinkDir.
const (
	workerPrefix = "worker-" // and its process ID; the file has its parent's
	killOrder    = "kill"    // the first worker to take it kills its task manager, in its third file
)

func serveFlink() {
	put(filepath.Join(flinkDir, fmt.Sprint(workerPrefix, os.Getpid())), fmt.Append(nil, os.Getppid()))
	atNthFile(3, func() {
		if os.Remove(filepath.Join(flinkDir, killOrder)) == nil {
			check(syscall.Kill(os.Getppid(), syscall.SIGKILL))
		}
	})
	main()
}

// flinkWorkers returns the parent of each worker of the latest job.
func flinkWorkers() map[int]int {
	parents := map[int]int{}
	for _, path := range must(filepath.Glob(filepath.Join(flinkDir, workerPrefix+"*"))) {
		parents[numberIn(filepath.Base(path)[len(workerPrefix):])] = numberIn(string(must(os.ReadFile(path))))
	}
	return parents
}

func forgetFlinkWorkers() {
	for pid := range flinkWorkers() {
		check(os.Remove(filepath.Join(flinkDir, fmt.Sprint(workerPrefix, pid))))
	}
}

// numberIn returns 0 if the text is no number.
func numberIn(text string) int {
	n, _ := strconv.Atoi(strings.TrimSpace(text))
	return n
}

func taskManagers() (pids []int) {
	for _, path := range must(filepath.Glob(filepath.Join(flinkDir, "taskmanager-*.pid"))) {
		pids = append(pids, numberIn(string(must(os.ReadFile(path)))))
	}
	return pids
}

// ranOnBothTaskManagers reports whether each has started a worker for the latest job.
func ranOnBothTaskManagers() bool {
	parents, managers := slices.Collect(maps.Values(flinkWorkers())), taskManagers()
	return len(managers) == 2 && slices.Contains(parents, managers[0]) && slices.Contains(parents, managers[1])
}

// atNthFile calls a function when this process has written half of the first bytes of its nth file.
func atNthFile(n int, do func()) {
	before := make(chan struct{}, n-1)
	atomicfile.Intercept = func(f io.Writer) io.Writer {
		select {
		case before <- struct{}{}:
			return f
		default:
			return interrupted{f, do}
		}
	}
}

type interrupted struct {
	file io.Writer
	do   func()
}

func (w interrupted) Write(p []byte) (int, error) {
	half := must(w.file.Write(p[:len(p)/2]))
	w.do()
	rest, err := w.file.Write(p[half:])
	return half + rest, err
}

// The worker outlives its task manager for a moment, so it may finish files that the retry writes too.
func TestKilledTaskManager(t *testing.T) {
	needFlink(t)
	args, want := twelveFiles(t)
	before := taskManagers()
	put(filepath.Join(flinkDir, killOrder), nil)
	l := finished(t, 0, args...)
	if slices.Equal(taskManagers(), before) {
		t.Fatal("no task manager was killed")
	}
	got := contents(l.dir)
	delete(got, reportName)
	if !maps.Equal(got, want) || len(l.Outputs) != 12 {
		t.Errorf("the files %v, with the report %s, are not one machine's", slices.Sorted(maps.Keys(got)), &l.stdout)
	}
	for pid, parent := range flinkWorkers() {
		orphan := !slices.Contains(taskManagers(), parent)
		for deadline := time.Now().Add(time.Minute); orphan && residentPeak(pid) > 0; time.Sleep(100 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the worker %d outlives its task manager", pid)
			}
		}
	}
}

// Each of 18 blocks goes to 17 pairs, in messages that are more than Flink's runner queues for a bundle.
func TestLargeBundles(t *testing.T) {
	needFlink(t)
	const n, columns = 18 * 4, 1 << 17
	values := noise(n * columns)
	if l := finished(t, 0, "knn", putRows(t.TempDir(), values, columns, cuts(n, 1)), "-k=2", "--block-rows=4"); !l.hasGraph(graphAlone(values, columns, 2, knn.Euclidean)) {
		t.Error("the graph differs from one machine's")
	}
}

// Beam's container for Go runs this boot program, which fetches the worker from the job server.
func TestStagedWorker(t *testing.T) {
	needFlink(t)
	boot := goBuild(t, "github.com/apache/beam/sdks/v2/go/container")
	script := filepath.Join(t.TempDir(), "boot")
	// The boot program leaves the worker in /tmp, and its options in the working directory.
	put(script, fmt.Appendf(nil, "#!/bin/sh\nexec unshare -m sh -c 'exec 3<\"$0\" && mount -t tmpfs none /tmp && cd /tmp && exec /proc/self/fd/3 \"$@\"' '%s' \"$@\"\n", boot))
	check(os.Chmod(script, 0o700))
	bucket := "s3://test/staged/"
	rows, _, _ := terms(4, 100)
	dir := t.TempDir()
	pattern := putRows(dir, rows, termSize, cuts(100, 7))
	upload(t, dir, bucket)
	config := must(json.Marshal(map[string]any{"command": script, "env": map[string]string{asCommand: os.DevNull}}))
	l := launch(t, bucket+"out", "msm", bucket+"*.npy", "--environment_config="+string(config)).wait(t, 0)
	if want := msmDirectly(must(filepath.Glob(pattern)), nil, ""); l.Sum != want {
		t.Errorf("got %s, want the sum %s", &l.stdout, want)
	}
}
