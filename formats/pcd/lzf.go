package pcd

import (
	"errors"
	"fmt"
)

// An LZF block is a series of runs, each led by a control byte LLLddddd.
//
//	000ddddd           the next ddddd+1 bytes are literal
//	LLLddddd D         repeat LLL+2 bytes from ddddd<<8 + D + 1 bytes back
//	111ddddd L D       the same, with 7+L+2 bytes
//
// A repeat may overlap the bytes that it produces.
const (
	maxLiteral = 32
	longRepeat = 7
	// trustedRatio is the most that a block may claim to expand by before it
	// has to prove it. Scans expand by 1 to 3, and a block can reach 88.
	trustedRatio = 8
)

var errCutRun = errors.New("it ends inside a run")

// expandLZF returns the size bytes that block stands for.
func expandLZF(block []byte, size int) ([]byte, error) {
	if size/trustedRatio > len(block) {
		if err := decodeLZF(nil, block, size); err != nil {
			return nil, err
		}
	}
	out := make([]byte, size+maxLiteral)
	if err := decodeLZF(out, block, size); err != nil {
		return nil, err
	}
	return out[:size], nil
}

// decodeLZF checks that src expands to exactly size bytes, and writes them to
// dst unless that is nil. Short runs are copied in one move of a fixed size, so
// dst needs maxLiteral bytes to spare.
func decodeLZF(dst, src []byte, size int) error {
	const shortRepeat = 16
	in, out := 0, 0
	for in < len(src) {
		control := int(src[in])
		in++
		if control < maxLiteral {
			n := control + 1
			switch {
			case n > len(src)-in:
				return errCutRun
			case n > size-out:
				return tooLong(size)
			case dst == nil:
			case len(src)-in >= maxLiteral:
				run := [maxLiteral]byte(src[in:])
				*(*[maxLiteral]byte)(dst[out:]) = run
			default:
				copy(dst[out:], src[in:in+n])
			}
			in, out = in+n, out+n
			continue
		}
		n := control >> 5
		if n == longRepeat && in < len(src) {
			n += int(src[in])
			in++
		}
		if in == len(src) {
			return errCutRun
		}
		n += 2
		from := out - (control&31<<8 + int(src[in]) + 1)
		in++
		switch {
		case from < 0:
			return fmt.Errorf("a run at byte %d repeats data from before the start", in)
		case n > size-out:
			return tooLong(size)
		case dst == nil:
		case n <= shortRepeat && from+n <= out:
			run := [shortRepeat]byte(dst[from:])
			*(*[shortRepeat]byte)(dst[out:]) = run
		default:
			for done := 0; done < n; {
				done += copy(dst[out+done:out+n], dst[from:out+done])
			}
		}
		out += n
	}
	if out != size {
		return fmt.Errorf("it expands to %d bytes, not the %d it claims", out, size)
	}
	return nil
}

func tooLong(size int) error {
	return fmt.Errorf("it expands to more than the %d bytes it claims", size)
}
