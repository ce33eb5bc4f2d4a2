package mem

// Large is Bytes for memory that is read at random, which is quicker in huge
// pages. It asks for those where the system has them and n is large enough.
func Large(n int) []byte { return largeBytes(n) }
