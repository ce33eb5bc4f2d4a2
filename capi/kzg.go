package main

// #include "support.h"
import "C"

import (
	"unsafe"

	eth "github.com/crate-crypto/go-eth-kzg"

	"github.com/kiln/kiln/internal/mem"
)

func multipleOf(name string, b C.kiln_bytes, size int) []byte {
	data := bytesOf(name, b)
	if len(data)%size != 0 {
		fail(C.KILN_ERR_FORMAT, "%s: got %d bytes, want a multiple of %d", name, len(data), size)
	}
	return data
}

// several returns some bytes as byte arrays of type T.
func several[T any](name string, b C.kiln_bytes) []T {
	return mem.Cast[T](multipleOf(name, b, int(unsafe.Sizeof(*new(T)))))
}

func one[T any](name string, b C.kiln_bytes) *T {
	var element T
	if size := unsafe.Sizeof(element); b.size != C.size_t(size) {
		fail(C.KILN_ERR_FORMAT, "%s: got %d bytes, want %d", name, b.size, size)
	}
	return &several[T](name, b)[0]
}

func addresses[T any](list []T) []*T {
	pointers := make([]*T, len(list))
	for i := range list {
		pointers[i] = &list[i]
	}
	return pointers
}

//export go_kzg_commit
func go_kzg_commit(s *C.kiln_session, blob C.kiln_bytes, commitment *C.uint8_t, capacity C.size_t) C.kiln_status {
	return guard(func() {
		point := must(cryptoOf(s).KZG().BlobToKZGCommitment(one[eth.Blob]("blob", blob), 0))
		give("commitment", commitment, capacity, point[:])
	})
}

//export go_kzg_prove_blob
func go_kzg_prove_blob(s *C.kiln_session, blob, commitment C.kiln_bytes, proof *C.uint8_t, capacity C.size_t) C.kiln_status {
	return guard(func() {
		point := must(cryptoOf(s).KZG().ComputeBlobKZGProof(one[eth.Blob]("blob", blob), *one[eth.KZGCommitment]("commitment", commitment), 0))
		give("proof", proof, capacity, point[:])
	})
}

//export go_kzg_verify_blobs
func go_kzg_verify_blobs(s *C.kiln_session, blobs, commitments, proofs C.kiln_bytes) C.kiln_status {
	return guard(func() {
		check(cryptoOf(s).KZG().VerifyBlobKZGProofBatch(
			addresses(several[eth.Blob]("blobs", blobs)), several[eth.KZGCommitment]("commitments", commitments), several[eth.KZGProof]("proofs", proofs)))
	})
}

//export go_kzg_prove
func go_kzg_prove(s *C.kiln_session, blob, point C.kiln_bytes, proof *C.uint8_t, proofCapacity C.size_t, value *C.uint8_t, valueCapacity C.size_t) C.kiln_status {
	return guard(func() {
		witness, y, err := cryptoOf(s).KZG().ComputeKZGProof(one[eth.Blob]("blob", blob), *one[eth.Scalar]("point", point), 0)
		check(err)
		give("proof", proof, proofCapacity, witness[:])
		give("value", value, valueCapacity, y[:])
	})
}

//export go_kzg_verify
func go_kzg_verify(s *C.kiln_session, commitment, point, value, proof C.kiln_bytes) C.kiln_status {
	return guard(func() {
		check(cryptoOf(s).KZG().VerifyKZGProof(
			*one[eth.KZGCommitment]("commitment", commitment), *one[eth.Scalar]("point", point), *one[eth.Scalar]("value", value), *one[eth.KZGProof]("proof", proof)))
	})
}

// cellOutputs checks the arrays for a blob's cells and proofs, and returns what fills them.
func cellOutputs(cells *C.uint8_t, cellCapacity C.size_t, proofs *C.uint8_t, proofCapacity C.size_t) func([eth.CellsPerExtBlob]*eth.Cell, [eth.CellsPerExtBlob]eth.KZGProof, error) {
	allCells := mem.Cast[eth.Cell](output[byte]("cells", cells, cellCapacity, C.KILN_KZG_CELLS*C.KILN_KZG_CELL_SIZE))
	allProofs := mem.Cast[eth.KZGProof](output[byte]("proofs", proofs, proofCapacity, C.KILN_KZG_CELLS*C.KILN_KZG_POINT_SIZE))
	return func(cells [eth.CellsPerExtBlob]*eth.Cell, proofs [eth.CellsPerExtBlob]eth.KZGProof, err error) {
		check(err)
		for i, cell := range cells {
			allCells[i], allProofs[i] = *cell, proofs[i]
		}
	}
}

//export go_kzg_cells
func go_kzg_cells(s *C.kiln_session, blob C.kiln_bytes, cells *C.uint8_t, cellCapacity C.size_t, proofs *C.uint8_t, proofCapacity C.size_t) C.kiln_status {
	return guard(func() {
		cellOutputs(cells, cellCapacity, proofs, proofCapacity)(cryptoOf(s).KZG().ComputeCellsAndKZGProofs(one[eth.Blob]("blob", blob), 0))
	})
}

//export go_kzg_recover
func go_kzg_recover(s *C.kiln_session, indices *C.const_uint64, n C.size_t, known C.kiln_bytes, cells *C.uint8_t, cellCapacity C.size_t, proofs *C.uint8_t, proofCapacity C.size_t) C.kiln_status {
	return guard(func() {
		cellOutputs(cells, cellCapacity, proofs, proofCapacity)(
			cryptoOf(s).KZG().RecoverCellsAndComputeKZGProofs(borrow[uint64]("indices", indices, n), addresses(several[eth.Cell]("known", known)), 0))
	})
}

//export go_kzg_verify_cells
func go_kzg_verify_cells(s *C.kiln_session, commitments C.kiln_bytes, indices *C.const_uint64, n C.size_t, cells, proofs C.kiln_bytes) C.kiln_status {
	return guard(func() {
		check(cryptoOf(s).KZG().VerifyCellKZGProofBatch(several[eth.KZGCommitment]("commitments", commitments),
			borrow[uint64]("indices", indices, n), addresses(several[eth.Cell]("cells", cells)), several[eth.KZGProof]("proofs", proofs)))
	})
}
