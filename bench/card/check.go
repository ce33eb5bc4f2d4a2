package main

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

func checkParts(m *machine) []part {
	return slices.Concat(
		[]part{m.contract(m.cuda, "TestContractOnHardware"), m.contract(m.webgpu, "TestContract"), m.encode(m.cuda), m.dlpack()},
		m.verify(m.cuda, "verify"), m.realJobs(m.cuda), m.verify(m.cuda, "large", "--large"),
		m.verify(m.withWgmma(), "verify"), m.verify(m.withWgmma(), "large", "--large"),
		[]part{m.encode(m.webgpu)}, m.verify(m.webgpu, "verify"),
		// With no padding of its own, the sanitizer would miss an overrun into the next buffer.
		m.sanitize("memcheck", "--padding", "512", "--destroy-on-device-error", "kernel"),
		m.verify(m.webgpu, "large", "--large"), m.realJobs(m.webgpu),
		optional(m.sanitize("racecheck")), optional(m.sanitize("synccheck")))
}

func optional(parts []part) []part {
	for i := range parts {
		parts[i].optional = true
	}
	return parts
}

var testResult = regexp.MustCompile(`^--- (PASS|FAIL|SKIP): (\S+)`)

// contract runs a driver's test. It needs no session, so it may say why a device is refused.
func (m *machine) contract(d device, test string) part {
	p := m.part(d, "contract", 90*time.Second, carried(d.backend+".test"), "-test.v", "-test.run", "^"+test+"$")
	if d.expected {
		p.skip = ""
	}
	p.read = func(text string) []line {
		result := testResult.FindStringSubmatch(text)
		if result == nil {
			return nil
		}
		return []line{{"op": strings.Replace(result[2], test, "contract", 1), "ok": result[1] == "PASS", "reason": result[1]}}
	}
	return p
}

func (m *machine) encode(d device) part {
	return m.part(d, "cloud-encode", 90*time.Second, carried("card"), "encode", d.backend, fmt.Sprint(voxelSize(m.size())))
}

// opGroup is the ops of one process. A process for each op would spend the step opening the GPU.
type opGroup struct {
	name string
	ops  []string
}

// opGroups splits the registry by domain, or for wgmma the ops that use it. The curves' kernels are slow to compile, so their groups are short.
func opGroups(d device) (groups []opGroup) {
	domains := map[string][]string{}
	for _, op := range tensor.Ops() {
		if d.variant != "" && !slices.ContainsFunc(op.Kernels, func(k *kernel.Kernel) bool { return strings.Contains(k.Name(), "wgmma") }) {
			continue
		}
		domain, _, dotted := strings.Cut(op.Name, ".")
		if !dotted {
			domain = "dense"
		}
		domains[domain] = append(domains[domain], op.Name)
	}
	for _, domain := range slices.Sorted(maps.Keys(domains)) {
		longest := 20
		if domain == "crypto" {
			longest = 4
		}
		for i, ops := range slices.Collect(slices.Chunk(domains[domain], longest)) {
			groups = append(groups, opGroup{fmt.Sprint(domain, "-", i+1), ops})
		}
	}
	return groups
}

// verify gives each group one worker, which kiln replaces after a fault or a hang.
func (m *machine) verify(d device, name string, flags ...string) (parts []part) {
	opTimeout := map[bool]string{false: "100s", true: "5m"}[m.rehearse]
	for _, g := range opGroups(d) {
		command := kiln(d, "verify", "--lines", "--op", strings.Join(g.ops, ","), "--workers=1", "--timeout", opTimeout, m.small())
		p := m.part(d, name+"/"+g.name, 4*time.Minute, append(command, flags...)...)
		p.ops = g.ops
		parts = append(parts, p)
	}
	return parts
}

// sanitize runs the small cases under a tool of compute-sanitizer, which then sees only one process.
func (m *machine) sanitize(tool string, flags ...string) []part {
	flags = append([]string{
		"--tool", tool, "--error-exitcode", "9", "--print-limit", "20", "--show-backtrace", "device",
		"--report-api-errors", "no", // kiln checks each call itself, and polls with one that may say "not ready"
		"--target-processes", "application-only", "--launch-timeout", "60",
	}, flags...)
	parts := m.verify(m.cuda, tool, "--workers=0")
	for i, p := range parts {
		p.env, p.read = append(p.env, "KILN_GPU_EXACT_ALLOC=1", wgmmaSetting), sanitizerLine
		parts[i] = m.under(p, "compute-sanitizer", flags...)
	}
	return parts
}

var sanitizerSummary = regexp.MustCompile(`^=+ (?:ERROR|RACECHECK) SUMMARY: (\d+) `)

// sanitizerLine also reads the tool's count, since a warning does not change its exit status.
func sanitizerLine(text string) []line {
	count := sanitizerSummary.FindStringSubmatch(text)
	if count == nil {
		return jsonLine(text)
	}
	return []line{{"op": "findings", "ok": count[1] == "0", "reason": strings.TrimLeft(text, "= ")}}
}

// realJobs runs the headline jobs that stand for a domain, once each.
func (m *machine) realJobs(d device) (parts []part) {
	for _, j := range jobs {
		if j.checked {
			parts = append(parts, m.job(d, j, checking))
		}
	}
	return parts
}
