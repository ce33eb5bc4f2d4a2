package layout

// MaxOperands is the most operands in a BroadcastStrides.
const MaxOperands = 3

// BroadcastStrides says where broadcasting finds each element of a result in its
// operands. Axis 0 is the innermost, and there an operand's stride is 0 or 1.
type BroadcastStrides struct {
	Rank    int // at least 1
	Dims    [MaxRank]int
	Strides [MaxOperands][MaxRank]int
}

// StridesOver returns the strides of operands over a result that is not empty,
// with the fewest axes.
func StridesOver(result []int, operands ...[]int) BroadcastStrides {
	var s BroadcastStrides
	for back := 1; back <= len(result); back++ {
		dim := fromEnd(result, back)
		if dim == 1 {
			continue
		}
		continues := s.Rank > 0
		for i, shape := range operands {
			s.Strides[i][s.Rank] = strideFromEnd(shape, back)
			continues = continues && s.Strides[i][s.Rank] == s.Strides[i][s.Rank-1]*s.Dims[s.Rank-1]
		}
		if continues {
			s.Dims[s.Rank-1] *= dim
		} else {
			s.Dims[s.Rank] = dim
			s.Rank++
		}
	}
	if s.Rank == 0 {
		s.Rank, s.Dims[0] = 1, 1
	}
	return s
}

// Offset returns where element i of the result lies in an operand.
func (s *BroadcastStrides) Offset(operand, i int) int {
	at := 0
	for axis, dim := range s.Dims[:s.Rank-1] {
		at += i % dim * s.Strides[operand][axis]
		i /= dim
	}
	return at + i*s.Strides[operand][s.Rank-1]
}

// Gather sets dst to an operand's share of the result, from element start on.
func Gather[T any](s *BroadcastStrides, operand int, dst, src []T, start int) {
	strides, rank := &s.Strides[operand], s.Rank
	for rank > 0 && strides[rank-1] == 0 {
		rank--
	}
	period := 1
	for _, dim := range s.Dims[:rank] {
		period *= dim
	}
	first := dst[:min(len(dst), period)]
	var index [MaxRank + 1]int
	at := s.Offset(operand, start)
	for axis, dim := range s.Dims[:s.Rank] {
		index[axis], start = start%dim, start/dim
	}
	for rest := first; len(rest) > 0; {
		if strides[0] == 0 && strides[1] == 1 && index[0] == 0 { // a column, whose runs need no carry but the last
			runs := max(0, min(len(rest)/s.Dims[0], s.Dims[1]-index[1])-1)
			rest = repeatEach(rest, src[at:at+runs], s.Dims[0])
			at, index[1] = at+runs, index[1]+runs
		}
		if rank > 1 && strides[0] == 1 && strides[1] == 0 && index[0] == 0 { // a row that repeats, likewise
			runs := max(0, min(len(rest)/s.Dims[0], s.Dims[1]-index[1])-1)
			repeatRun(rest[:runs*s.Dims[0]], src[at:][:s.Dims[0]])
			rest, index[1] = rest[runs*s.Dims[0]:], index[1]+runs
		}
		n := min(len(rest), s.Dims[0]-index[0])
		if strides[0] == 0 {
			Fill(rest[:n], src[at])
		} else {
			copy(rest[:n], src[at:])
		}
		rest, at, index[0] = rest[n:], at-index[0]*strides[0], 0
		for axis := 1; axis < rank; axis++ {
			at, index[axis] = at+strides[axis], index[axis]+1
			if index[axis] < s.Dims[axis] {
				break
			}
			at, index[axis] = at-s.Dims[axis]*strides[axis], 0
		}
	}
	for done := len(first); done < len(dst); done *= 2 {
		copy(dst[done:], dst[:done])
	}
}
