package main

import (
	"context"
	"fmt"
	"math"
	"os/exec"
	"strconv"

	"golang.org/x/sys/cpu"
)

// work is what a case cannot avoid, by the usual count for its algorithm. The
// machine's peak rates turn it into a least time.
type work struct {
	// multiplies has the count for each of the units of peers/peak.c that could do them all.
	multiplies map[string]float64
	// bytes are read or written, within a block of so many.
	bytes, block int
}

func multiplying(unit string, count int) work {
	return work{multiplies: map[string]float64{"float32": float64(count), unit: float64(count)}}
}

// modular is so many products modulo a prime of some bits, each of which takes
// factor × limbs² products of limbs: 2 for Montgomery's, and 1.5 for Shoup's, by a constant.
func modular(products float64, bits int, factor float64) work {
	w := work{multiplies: map[string]float64{}}
	for _, limb := range []int{32, 52, 64} {
		w.multiplies[fmt.Sprint("int", limb)] = products * factor * math.Pow(math.Ceil(float64(bits)/float64(limb)), 2)
	}
	return w
}

// butterflies is the number in so many transforms of size n.
func butterflies(transforms, n int) float64 {
	return float64(transforms) * float64(n/2) * math.Log2(float64(n))
}

// moving adds a single pass over so many bytes.
func (w work) moving(bytes int) work {
	w.bytes, w.block = bytes, bytes
	return w
}

// limit measures the peak rates, and returns the one that binds some work, and the time that it allows.
func (b *bench) limit(ctx context.Context, w work) (name string, seconds float64, err error) {
	program, err := b.compileC(ctx, "peers/peak.c")
	if err != nil {
		return "", 0, err
	}
	peak := func(unit string, bytes int) (float64, error) {
		bits := map[bool]string{true: "512", false: "256"}[cpu.X86.HasAVX512F]
		text, err := output(exec.CommandContext(ctx, program, unit, strconv.Itoa(b.threads), bits, strconv.Itoa(bytes)))
		if err != nil {
			return 0, err
		}
		return strconv.ParseFloat(text, 64)
	}
	for unit, count := range w.multiplies {
		rate, err := peak(unit, 0)
		if err != nil {
			return "", 0, err
		}
		if rate > 0 && (name == "" || count/rate < seconds) {
			name, seconds = fmt.Sprintf("%s G %s products/s", formatNumber(rate/1e9), unit), count/rate
		}
	}
	if w.bytes > 0 {
		rate, err := peak("read", w.block)
		if err != nil {
			return "", 0, err
		}
		if rate > 0 && float64(w.bytes)/rate > seconds {
			name, seconds = formatNumber(rate/1e9)+" GB/s", float64(w.bytes)/rate
		}
	}
	return name, seconds, nil
}

// record reports a comparison, with its share of the limit on the work of one of kiln's calls.
func (b *bench) record(ctx context.Context, c comparison, w work) error {
	name, seconds, err := b.limit(ctx, w)
	if err != nil {
		return fmt.Errorf("%s: %w", c.Case, err)
	}
	c.Limit, c.Share = name, seconds/c.KilnSeconds
	return b.report.addComparison(c)
}
