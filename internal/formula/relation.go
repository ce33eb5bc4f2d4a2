package formula

// Relation is a comparison that the kernels make. The others swap its operands.
type Relation int

// The relations. Only NotEqual holds for NaN.
const (
	Equal Relation = iota
	NotEqual
	Less
	LessEqual
)
