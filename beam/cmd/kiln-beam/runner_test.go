//go:build linux

package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"golang.org/x/sys/unix"

	"github.com/kiln/kiln/internal/testing/testenv"
)

// Prism starts any command that it is sent, so the tests run themselves again in a network
// namespace that has only loopback. There this program also stands in for kiln-beam.
const (
	outerNetwork = "KILN_TEST_OUTER_NETWORK" // the namespace that was left
	asCommand    = "KILN_TEST_AS_COMMAND"    // a file for a worker's process ID
)

// errNotIsolated is why a runner must not be started, if it must not.
var errNotIsolated error

func TestMain(m *testing.M) {
	if onFlink && startedBy(os.Args[1:], "provision_endpoint") {
		serveFlink()
	}
	if pidFile := os.Getenv(asCommand); pidFile != "" {
		if startedBy(os.Args[1:], "provision_endpoint") {
			check(os.WriteFile(pidFile+listenersSuffix, []byte(strings.Join(listeners(), " ")), 0o600))
			check(os.WriteFile(pidFile, []byte(strconv.Itoa(os.Getpid())), 0o600))
			if how := os.Getenv(dieWriting); how != "" {
				dieInSixthFile(how == "unnoticed")
			}
		}
		main()
	}
	errNotIsolated = isolate()
	beam.Init()
	os.Exit(m.Run())
}

// isolate returns nil in the new namespace. Outside it, it returns only if there can be none.
func isolate() error {
	if onFlink { // scripts/with-flink has made it
		return checkOnlyLoopback()
	}
	network, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return err
	}
	if outer := os.Getenv(outerNetwork); outer == network {
		return errors.New("unshare left the network as it was")
	} else if outer != "" {
		return raiseLoopback()
	}
	flags := "-rn"
	if os.Geteuid() == 0 {
		flags = "-n"
	}
	if output, err := exec.Command("unshare", flags, "true").CombinedOutput(); err != nil {
		return fmt.Errorf("unshare %s: %w: %s", flags, err, output)
	}
	arguments := append([]string{"unshare", flags, must(os.Executable())}, os.Args[1:]...)
	return unix.Exec(must(exec.LookPath("unshare")), arguments, append(os.Environ(), outerNetwork+"="+network))
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	request := must(unix.NewIfreq("lo"))
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK)
	return errors.Join(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request), unix.Close(socket))
}

func needRunner(t testing.TB) {
	t.Helper()
	if errNotIsolated != nil {
		testenv.Missing(t, "a runner is started only in a network namespace of its own: %v", errNotIsolated)
	}
}

var full = os.Getenv("KILN_FULL") == "1"

func needFull(t testing.TB) {
	t.Helper()
	if !full {
		t.Skip("it is slow; set KILN_FULL=1")
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// launched is kiln-beam, whose workers are other processes.
type launched struct {
	*exec.Cmd
	dir, pidFile   string
	stdout, stderr bytes.Buffer
	status         int
	printed
}

func launch(t testing.TB, dir string, args ...string) *launched {
	t.Helper()
	needRunner(t)
	if onFlink {
		forgetFlinkWorkers()
	}
	scratch := t.TempDir()
	l := &launched{dir: dir, pidFile: filepath.Join(scratch, "worker")}
	l.Cmd = exec.CommandContext(t.Context(), must(os.Executable()), slices.Concat(args[:1], runnerFlags(), args[1:], []string{"-o", dir, "--json", "--backend", "cpu"})...)
	l.Env, l.Stdout, l.Stderr = append(os.Environ(), asCommand+"="+l.pidFile, "TMPDIR="+scratch), &l.stdout, &l.stderr
	check(l.Start())
	return l
}

// worker returns the process ID of Prism's worker, or 0 if it has not started.
func (l *launched) worker() int {
	text, _ := os.ReadFile(l.pidFile)
	return numberIn(string(text))
}

// residentPeak returns the most MiB that a process has had resident, or 0 if it has ended.
func residentPeak(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	kilobytes, _, _ := strings.Cut(rest, "kB")
	return float64(numberIn(kilobytes)) / 1024
}

// goBuild returns the path of a program that it builds.
func goBuild(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "program")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", path, name).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return path
}

func (l *launched) wait(t testing.TB, status int) *launched {
	t.Helper()
	_ = l.Wait()
	if l.status = l.ProcessState.ExitCode(); l.status != status {
		t.Fatalf("%q: got the status %d, want %d\n%s%.6000s", l.Args[1:], l.status, status, &l.stdout, &l.stderr)
	}
	if l.stdout.Len() > 0 {
		check(json.Unmarshal(l.stdout.Bytes(), &l.printed))
	}
	return l
}

// finished runs a job that must reach its end, with its workers in processes of their own.
func finished(t testing.TB, status int, args ...string) *launched {
	t.Helper()
	l := launch(t, filepath.Join(t.TempDir(), "out"), args...).wait(t, status)
	if l.Version != reportVersion || onFlink && !ranOnBothTaskManagers() || !onFlink && l.worker() == 0 || l.worker() == l.Process.Pid {
		t.Fatalf("got the report %q from the worker %d\n%s", &l.stdout, l.worker(), &l.stderr)
	}
	return l
}

type problem struct {
	File         string
	Record, Line *int
	Cause        string
}

func (l *launched) listed(name string) (all []problem) {
	for line := range bytes.Lines(must(os.ReadFile(filepath.Join(l.dir, name)))) {
		var p problem
		check(json.Unmarshal(line, &p))
		all = append(all, p)
	}
	return all
}

// wantErrors matches each line of the errors, written as "file:record: cause", to a pattern.
func (l *launched) wantErrors(t *testing.T, patterns ...string) {
	t.Helper()
	var got []string
	for _, p := range l.listed(errorsName) {
		got = append(got, fmt.Sprintf("%s:%d: %s", filepath.Base(p.File), *cmp.Or(p.Record, new(-1)), p.Cause))
	}
	text := strings.Join(got, "\n")
	if !regexp.MustCompile("^"+strings.Join(patterns, ".*\n")+".*$").MatchString(text) || int(l.Errors) != len(patterns) {
		t.Errorf("got %d errors:\n%s\nwant:\n%s", l.Errors, text, strings.Join(patterns, "\n"))
	}
}

// contents returns the files below a directory, but for hidden ones.
func contents(dir string) map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			files[must(filepath.Rel(dir, path))] = string(must(os.ReadFile(path)))
		}
		return nil
	})
	return files
}
