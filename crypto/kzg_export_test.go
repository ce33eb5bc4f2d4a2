package crypto

// The Fiat-Shamir hashes have vectors of their own.
var (
	BlobChallenge = blobChallenge
	CellChallenge = cellChallenge
)
