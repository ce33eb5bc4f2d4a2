package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// readReport returns a report's lines, each of which must have the keys that scripts rely on.
func readReport(t *testing.T, out, step string) (lines []line) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(out, step+".jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	for text := range bytes.Lines(data) {
		var l line
		err := json.Unmarshal(text, &l)
		if _, hasOK := l["ok"].(bool); err != nil || !hasOK || l["step"] != step || l.text("backend") == "" || l.text("op") == "" {
			t.Fatalf("got the line %s", text)
		}
		lines = append(lines, l)
	}
	return lines
}

// ran is a step that has ended.
type ran struct {
	lines    []line
	terminal string
	err      error
}

func runParts(ctx context.Context, t *testing.T, out string, parts ...part) ran {
	t.Helper()
	var terminal bytes.Buffer
	r, err := newRunner(options{step: "check", out: out, parts: regexp.MustCompile(""), parallel: 1}, &terminal)
	if err != nil {
		t.Fatal(err)
	}
	r.runAll(ctx, parts)
	err = r.finish()
	return ran{readReport(t, out, "check"), terminal.String(), err}
}

// want finds the first line of an op, or with the op "" the last line of the part.
func (r ran) want(t *testing.T, part, op string, ok bool, texts ...string) line {
	t.Helper()
	for _, l := range r.lines {
		if l["part"] != part || op == "" && l["status"] == nil || op != "" && l["op"] != op {
			continue
		}
		data, _ := json.Marshal(l)
		for _, text := range texts {
			if !bytes.Contains(data, []byte(text)) {
				t.Errorf("got %.1000s, want %q", data, text)
			}
		}
		if l.ok() != ok {
			t.Errorf("got %.1000s, want ok to be %v", data, ok)
		}
		return l
	}
	t.Fatalf("%s has no line for %q among %v", part, op, r.lines)
	return nil
}

func script(name, text string, ops ...string) part {
	return part{name: name, backend: "cuda", command: []string{"sh", "-c", text}, timeout: time.Minute, ops: ops}
}

const firstOp = `echo '{"op": "first", "ok": true}';`

func TestBadPartsLoseNothingElse(t *testing.T) {
	out := t.TempDir()
	pid := filepath.Join(t.TempDir(), "pid")
	hang := script("hang", firstOp+"sleep 1000 & echo $! >"+pid+"; wait", "first", "second")
	hang.timeout = time.Second
	r := runParts(t.Context(), t, out, hang,
		script("crash", firstOp+"echo its last words; kill -SEGV $$", "first", "second"),
		script("flood", "head -c 5000000 /dev/zero | tr '\\0' x; echo; echo the end; exit 3"),
		script("finding", firstOp+"echo '========= Invalid __global__ write'; exit 9", "first"),
		script("forgetful", firstOp, "first", "second"), script("mute", "true"),
		part{name: "absent", backend: "cuda", command: []string{"/absent"}, timeout: time.Minute},
		part{name: "unwanted", backend: "cuda", skip: "no tool", ops: []string{"first"}}, script("good", firstOp, "first"))

	for _, name := range []string{"hang", "crash", "finding", "forgetful", "good"} {
		r.want(t, name, "first", true)
	}
	for name, why := range map[string]string{"hang": "did not end in 1s", "crash": "segmentation fault", "forgetful": "left out"} {
		r.want(t, name, "second", false, why)
	}
	for name, why := range map[string]string{
		"hang": "did not end", "crash": "its last words", "flood": "the end", "finding": "Invalid __global__ write", "mute": "reported nothing", "absent": "no such file",
	} {
		r.want(t, name, "", false, `"status":"failed"`, why)
	}
	r.want(t, "unwanted", "", true, `"status":"skipped"`, "no tool")
	if !errors.Is(r.err, errNotOK) || !strings.Contains(r.terminal, "1 parts passed, 7 failed, 0 were cut and 1 skipped") {
		t.Errorf("got %v and %s", r.err, r.terminal)
	}
	if log, err := os.Stat(filepath.Join(out, "check.log")); err != nil || log.Size() > 2*mostOutput {
		t.Errorf("got the log %v, %v", log, err)
	}
	number, err := os.ReadFile(pid)
	if stat, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(number)) + "/stat"); err != nil || len(stat) > 0 && !bytes.Contains(stat, []byte(") Z ")) {
		t.Errorf("the child of the part that hung is still there: %s, %v", stat, err)
	}
}

func TestAStepOutOfTimeSaysWhatItCut(t *testing.T) {
	out, extra := t.TempDir(), optional([]part{script("extra", firstOp, "first")})[0]
	ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errBudget)
	defer cancel()
	r := runParts(ctx, t, out, script("slow", firstOp+"sleep 1000", "first", "second"), script("late", firstOp, "first"), extra)
	r.want(t, "slow", "first", true)
	r.want(t, "slow", "second", false, errBudget.Error())
	r.want(t, "late", "", false, `"status":"cut"`, "before it started")
	r.want(t, "extra", "", true, `"status":"cut"`)
	if !errors.Is(r.err, errNotOK) || !strings.Contains(r.terminal, "cut: slow late extra") {
		t.Errorf("got %v and %s", r.err, r.terminal)
	}
	if again := runParts(t.Context(), t, out, script("late", firstOp)); again.err != nil || len(again.lines) != len(r.lines)+2 {
		t.Errorf("a second run gave %v and %d lines, want 2 after the first %d", again.err, len(again.lines), len(r.lines))
	}
}

func TestLinesReachTheFileAsTheyCome(t *testing.T) {
	out := t.TempDir()
	waits := script("waits", firstOp+"until grep -q first "+filepath.Join(out, "check.jsonl")+"; do sleep 0.05; done")
	runParts(t.Context(), t, out, waits).want(t, "waits", "", true)
}

func TestBadUsage(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		"want a step": {"prove", "out"}, "and a folder": {"check"}, "--part": {"check", "out", "--part", "("},
		"--budget": {"--budget=0", "tune", "out"}, "-quick": {"check", "--quick", "out"}, syscall.ENOTDIR.Error(): {"check", file},
	} {
		if err := run(t.Context(), args, new(bytes.Buffer)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", args, err, want)
		}
	}
}

func TestSanitizersFindingsFailItsPart(t *testing.T) {
	for summary, ok := range map[string]bool{
		"ERROR SUMMARY: 0 errors": true, "ERROR SUMMARY: 10 errors": false, "RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)": false,
	} {
		p := script("tool", firstOp+"echo '========= "+summary+"'", "first")
		p.read = sanitizerLine
		r := runParts(t.Context(), t, t.TempDir(), p)
		r.want(t, "tool", "findings", ok, summary)
		r.want(t, "tool", "", ok)
	}
}

func TestProfileReader(t *testing.T) {
	p := script("ncu", `cat <<'END'
==PROF== Profiling "matmul_128": 0%....50%....100% - 9 passes
"ID","Host Name","Kernel Name","Block Size","device__attribute_clock_rate","gpu__time_duration.sum","sm__inst_executed.sum","lts__t_sector_hit_rate.pct"
"","","","","","ns","inst","%"
"0","a host","matmul_128","(256, 1, 1)","1980000","31,872.5","n/a","nan"
END`)
	p.read = profileReader()
	r := runParts(t.Context(), t, t.TempDir(), p)
	r.want(t, "ncu", "matmul_128", true, `"metrics":{"gpu__time_duration.sum":31872.5}`)
	if len(r.lines) != 2 {
		t.Errorf("got %v, want a kernel and the part's end", r.lines)
	}
}

func TestAWavePreparesTogetherAndTakesTurns(t *testing.T) {
	out := t.TempDir()
	r, err := newRunner(options{step: "measure", out: out, parts: regexp.MustCompile(""), parallel: 3}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	self, _ := os.Executable()
	var parts []part
	for _, delay := range []string{"0s", "200ms", "400ms"} {
		parts = append(parts, part{name: delay, backend: "cpu", timeout: time.Minute, command: []string{self, "turn", delay}})
	}
	r.runAll(t.Context(), parts)
	if err := r.finish(); err != nil {
		t.Fatal(err)
	}
	var events []string
	for _, l := range readReport(t, out, "measure") {
		if event := l.text("event"); event != "" {
			events = append(events, event)
		}
	}
	if got, want := strings.Join(events, " "), "ready ready ready start end start end start end"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// turnChild prepares for some time, and then takes its turn.
func turnChild(args []string) error {
	const pause = 100 * time.Millisecond // in which the runner reads a line
	delay, err := time.ParseDuration(args[0])
	say := func(event string) error {
		defer time.Sleep(pause)
		return printLine(line{"event": event}, nil)
	}
	time.Sleep(delay)
	return errors.Join(err, say("ready"), awaitTurn(), say("start"), say("end"))
}
