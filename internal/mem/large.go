package mem

// Large is Bytes for memory that is read at random, which is quicker in huge
// pages. It asks for those where the system has them and n is large enough.
func Large(n int) []byte { return inHugePages(Bytes(n)) }

// LargeUninitialized is [Uninitialized] in the pages of [Large].
func LargeUninitialized[T Number](n int) []T {
	return Cast[T](inHugePages(Cast[byte](Uninitialized[T](n))))
}
