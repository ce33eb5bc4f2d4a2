package layout

import "unsafe"

// Copy is a strided copy. Its walk's operand 0 is the source and operand 1 the
// destination, and a stride may be negative, or in the source 0.
type Copy struct {
	Walk
	From, To int // where the first element lies in each
}

// CopyRange copies the elements from start up to end of the walk.
func CopyRange[T any](c *Copy, dst, src []T, start, end int) {
	cols, step := c.Inner()
	rows, stride := 1, [2]int{}
	if axis := c.Rank - 2; axis >= 0 {
		rows, stride = c.Dims[axis], [2]int{c.Strides[0][axis], c.Strides[1][axis]}
	}
	for start < end {
		at := c.Offsets(start)
		if n := copySmallBlocks(c, dst, src, at, start, end); n > 0 {
			start += n
			continue
		}
		down, across := min(rows-start/cols%rows, (end-start)/cols), cols
		if within := start % cols; within > 0 || down == 0 {
			down, across = 1, min(cols-within, end-start)
		}
		CopyBlock(dst, src, c.To+at[1], c.From+at[0], down, across, stride, step)
		start += down * across
	}
}

// SmallBlock is the most elements in the last two axes of a walk that are too few to loop over.
const SmallBlock = 128

// copySmallBlocks copies a band of such blocks, if one starts here, with each of their rows as a loop over the axis before. It returns the elements done.
func copySmallBlocks[T any](c *Copy, dst, src []T, at [2]int, start, end int) int {
	const band = 2048 // elements, which stay in the cache for each row
	axis := c.Rank - 3
	if axis < 0 {
		return 0
	}
	rows := c.Dims[axis+1]
	cols, step := c.Inner()
	size := rows * cols
	if size > SmallBlock || c.Dims[axis] <= rows || start%size > 0 {
		return 0
	}
	blocks := min(c.Dims[axis]-start/size%c.Dims[axis], min(band, end-start)/size)
	for row := 0; row < rows && blocks > 0; row++ {
		to, from := c.To+at[1]+row*c.Strides[1][axis+1], c.From+at[0]+row*c.Strides[0][axis+1]
		CopyBlock(dst, src, to, from, blocks, cols, [2]int{c.Strides[0][axis], c.Strides[1][axis]}, step)
	}
	return blocks * size
}

// CopyBlock copies rows that are a stride apart, whose elements are a step apart.
func CopyBlock[T any](dst, src []T, to, from, rows, cols int, stride, step [2]int) {
	const narrow, band = 5, 256 // a band of narrow rows stays in the cache for each of its columns
	switch bytes := cols * int(unsafe.Sizeof(dst[0])); {
	case step == [2]int{1, 1} && rows > 0 && bytes >= len(vector{}) && bytes <= 4*blockBytes:
		copyRows(dst, src, to, from, rows, cols, stride)
	case step == [2]int{1, 1} && rows > 0 && cols > 1 && bytes < len(vector{}):
		copyShortRows(dst, src, to, from, rows, cols, stride)
	case step == [2]int{0, 1} && bytes >= blockBytes:
		for row := range rows {
			Fill(dst[to+row*stride[1]:][:cols], src[from+row*stride[0]])
		}
	case cols < narrow && rows > cols:
		for row := 0; row < rows; row += band {
			for col := range cols {
				copyLine(dst, src, to+row*stride[1]+col*step[1], from+row*stride[0]+col*step[0], min(band, rows-row), stride)
			}
		}
	case step == [2]int{1, 1}:
		for range rows {
			copy(dst[to:to+cols], src[from:from+cols])
			to, from = to+stride[1], from+stride[0]
		}
	default:
		for row := range rows {
			copyLine(dst, src, to+row*stride[1], from+row*stride[0], cols, step)
		}
	}
}

// copyLine checks the bounds of its first and last elements alone.
func copyLine[T any](dst, src []T, to, from, n int, step [2]int) {
	_, _ = &dst[to+(n-1)*step[1]], &src[from+(n-1)*step[0]]
	size := int(unsafe.Sizeof(dst[0]))
	out, in := unsafe.Pointer(&dst[to]), unsafe.Pointer(&src[from])
	outStep, inStep := step[1]*size, step[0]*size
	for ; n > 4; n -= 4 {
		*(*T)(out) = *(*T)(in)
		*(*T)(unsafe.Add(out, outStep)) = *(*T)(unsafe.Add(in, inStep))
		out, in = unsafe.Add(out, 2*outStep), unsafe.Add(in, 2*inStep)
		*(*T)(out) = *(*T)(in)
		*(*T)(unsafe.Add(out, outStep)) = *(*T)(unsafe.Add(in, inStep))
		out, in = unsafe.Add(out, 2*outStep), unsafe.Add(in, 2*inStep)
	}
	for i := range n {
		*(*T)(unsafe.Add(out, i*outStep)) = *(*T)(unsafe.Add(in, i*inStep))
	}
}
