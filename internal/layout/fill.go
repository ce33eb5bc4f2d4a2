package layout

import "unsafe"

// vector is the most bytes that Go moves with no call, wherever they lie.
type vector [16]byte

// blockBytes is two vectors.
const blockBytes = 32

func vectorAt(p unsafe.Pointer, offset int) *vector { return (*vector)(unsafe.Add(p, offset)) }

// wordOf repeats a number of 1, 2, 4 or 8 bytes.
func wordOf[T any](v *T) uint64 {
	switch p := unsafe.Pointer(v); unsafe.Sizeof(*v) {
	case 1:
		return uint64(*(*uint8)(p)) * 0x0101010101010101
	case 2:
		return uint64(*(*uint16)(p)) * 0x0001000100010001
	case 4:
		return uint64(*(*uint32)(p)) * 0x0000000100000001
	default:
		return *(*uint64)(p)
	}
}

func storeBlock(p unsafe.Pointer, offset int, word uint64) {
	words := (*[4]uint64)(unsafe.Add(p, offset))
	words[0], words[1], words[2], words[3] = word, word, word, word
}

// Fill sets each element of dst to v, a number of 1, 2, 4 or 8 bytes.
func Fill[T any](dst []T, v T) {
	const direct, chunk = 512, 2016 // bytes; Go copies under 2 KiB with wide vectors on every CPU
	size := int(unsafe.Sizeof(v))
	if len(dst)*size < blockBytes {
		for i := range dst {
			dst[i] = v
		}
		return
	}
	done := min(len(dst), direct/size)
	word, p, last := wordOf(&v), unsafe.Pointer(&dst[0]), done*size-blockBytes
	for at := 0; at < last; at += blockBytes {
		storeBlock(p, at, word)
	}
	storeBlock(p, last, word)
	for done < len(dst) {
		done += copy(dst[done:], dst[:min(done, chunk/size)])
	}
}

// repeatEach writes each value n times, and returns the rest of dst, which it may have changed.
func repeatEach[T any](dst, values []T, n int) []T {
	var element T
	size, i := int(unsafe.Sizeof(element)), 0
	if run := n * size; run <= 16*blockBytes { // each run spills into the next
		p, room := unsafe.Pointer(unsafe.SliceData(dst)), len(dst)*size-run-blockBytes
		for at := 0; i < len(values) && at <= room; i, at = i+1, at+run {
			word := wordOf(&values[i])
			for offset := 0; offset < run; offset += blockBytes {
				storeBlock(p, at+offset, word)
			}
		}
	}
	for ; i < len(values); i++ {
		Fill(dst[i*n:][:n], values[i])
	}
	return dst[len(values)*n:]
}

// copyRows copies rows of a few blocks, which are a stride apart, with no call.
func copyRows[T any](dst, src []T, to, from, rows, cols int, stride [2]int) {
	size := int(unsafe.Sizeof(dst[0]))
	_, _ = &dst[to+(rows-1)*stride[1]+cols-1], &src[from+(rows-1)*stride[0]+cols-1]
	out, in, last := unsafe.Pointer(&dst[to]), unsafe.Pointer(&src[from]), cols*size-len(vector{})
	for row := range rows {
		y, x := unsafe.Add(out, row*stride[1]*size), unsafe.Add(in, row*stride[0]*size)
		for at := 0; at < last; at += len(vector{}) {
			*vectorAt(y, at) = *vectorAt(x, at)
		}
		*vectorAt(y, last) = *vectorAt(x, last)
	}
}

// copyShortRows copies rows of 2 to 15 bytes, each as two words that may overlap.
func copyShortRows[T any](dst, src []T, to, from, rows, cols int, stride [2]int) {
	size := int(unsafe.Sizeof(dst[0]))
	_, _ = &dst[to+(rows-1)*stride[1]+cols-1], &src[from+(rows-1)*stride[0]+cols-1]
	out, in := unsafe.Pointer(&dst[to]), unsafe.Pointer(&src[from])
	switch bytes := cols * size; {
	case bytes >= 8:
		copyEnds[[8]byte](out, in, rows, bytes-8, stride[1]*size, stride[0]*size)
	case bytes >= 4:
		copyEnds[[4]byte](out, in, rows, bytes-4, stride[1]*size, stride[0]*size)
	default:
		copyEnds[[2]byte](out, in, rows, bytes-2, stride[1]*size, stride[0]*size)
	}
}

func copyEnds[W any](out, in unsafe.Pointer, rows, last, outStride, inStride int) {
	for row := range rows {
		y, x := unsafe.Add(out, row*outStride), unsafe.Add(in, row*inStride)
		*(*W)(y) = *(*W)(x)
		*(*W)(unsafe.Add(y, last)) = *(*W)(unsafe.Add(x, last))
	}
}

// repeatRun writes run over and over, to fill dst.
func repeatRun[T any](dst, run []T) {
	size, done := int(unsafe.Sizeof(run[0])), 0
	if len(run)*size <= len(vector{}) && len(dst)*size >= 2*len(vector{}) { // each copy spills into the next
		copy(dst, run)
		pattern := *vectorAt(unsafe.Pointer(&dst[0]), 0)
		for ; (len(dst)-done)*size >= len(vector{}); done += len(run) {
			*vectorAt(unsafe.Pointer(&dst[done]), 0) = pattern
		}
	}
	for done < len(dst) {
		done += copy(dst[done:], run)
	}
}
