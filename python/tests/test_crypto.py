import gzip
import json

import pytest

from kiln import KilnError, crypto, errors

R = 0x73EDA753299D7D483339D80809A1D80553BDA402FFFE5BFEFFFFFFFF00000001


@pytest.fixture
def vectors(shared):
    def decode(value):
        if isinstance(value, dict):
            return {k: v if k == "name" else decode(v) for k, v in value.items()}
        if isinstance(value, list):
            return [decode(v) for v in value]
        if isinstance(value, str) and value.startswith("@"):
            return gzip.decompress((shared / "vectors/kzg" / value[1:]).read_bytes())
        return bytes.fromhex(value.removeprefix("0x")) if isinstance(value, str) else value

    return lambda name: [
        (case["input"], case["output"])
        for case in decode(json.loads((shared / "vectors" / name).read_text()))
    ]


def outcome(function, *arguments):
    """Return a result as the vectors have it: None for malformed input, and a verdict as a bool."""
    try:
        result = function(*arguments)
    except errors.VerificationError:
        return False
    except KilnError:
        return None
    return True if result is None else result


@pytest.mark.parametrize(
    ("name", "function", "fields"),
    [
        ("eth-bls/sign", crypto.bls_sign, "privkey message"),
        ("eth-bls/verify", crypto.bls_verify, "signature message pubkey"),
        ("eth-bls/batch_verify", crypto.bls_verify_batch, "signatures messages pubkeys"),
        ("eth-bls/aggregate_verify", crypto.bls_aggregate_verify, "signature messages pubkeys"),
        (
            "eth-bls/fast_aggregate_verify",
            crypto.bls_fast_aggregate_verify,
            "signature message pubkeys",
        ),
        ("kzg/blob_to_kzg_commitment", crypto.kzg_commit, "blob"),
        ("kzg/compute_blob_kzg_proof", crypto.kzg_prove_blob, "blob commitment"),
        ("kzg/verify_blob_kzg_proof_batch", crypto.kzg_verify_blobs, "blobs commitments proofs"),
    ],
)
def test_published_vectors(vectors, name, function, fields):
    cases = vectors(f"{name}.json")
    assert cases
    for given, want in cases:
        got = outcome(function, *(given[field] for field in fields.split()))
        assert got == want or (name.startswith("eth-bls") and want is False and got is None)


def test_a_batch_lists_its_invalid_entries():
    secrets = [crypto.bls_generate_key(bytes([i]) * 32) for i in range(4)]
    keys, signatures = zip(
        *((crypto.bls_public_key(s), crypto.bls_sign(s, b"m")) for s in secrets), strict=True
    )
    crypto.bls_fast_aggregate_verify(crypto.bls_aggregate(signatures), b"m", keys)
    with pytest.raises(crypto.BatchError) as caught:
        crypto.bls_verify_batch([*signatures[:3], b"short"], [b"m", b"other", b"m", b"m"], keys)
    assert caught.value.invalid == [1, 3]
    with pytest.raises(errors.ShapeError):
        crypto.bls_verify_batch(signatures, [b"m"], keys)


def test_openings_and_cells():
    blob = b"".join(i.to_bytes(32) for i in range(4096))
    commitment = crypto.kzg_commit(blob)
    proof, value = crypto.kzg_prove(blob, R - 1)
    assert value == 1  # the second point of the domain, in bit-reversed order, is -1
    assert outcome(crypto.kzg_verify, commitment, R - 1, 1, proof) is True
    assert outcome(crypto.kzg_verify, commitment, R - 1, 2, proof) is False
    cells, proofs = crypto.kzg_cells(blob)
    assert crypto.kzg_recover(range(64, 128), cells[64:]) == (cells, proofs)
    assert outcome(crypto.kzg_verify_cells, [commitment], [70], cells[70:71], proofs[70:71]) is True
    assert (
        outcome(crypto.kzg_verify_cells, [commitment], [71], cells[70:71], proofs[70:71]) is False
    )


def test_msm_and_fft():
    def times_generator(n):
        return crypto.bls_public_key((n % R).to_bytes(32))

    bases = crypto.Bases("bls12-381-g1", map(times_generator, [3, 5, 7]))
    assert bases.msm([10, R - 1, 2]) == times_generator(39)
    assert crypto.fft("bls12-381", [5, 7]) == [12, R - 2]
    assert crypto.fft("bls12-381", [12, R - 2], inverse=True) == [5, 7]
    for number in (R, -1, 1 << 256):
        with pytest.raises(errors.FormatError):
            bases.msm([number])


def test_poseidon(shared):
    cases = json.loads((shared / "vectors/poseidon/bn254-circom.json").read_text())
    cases = [case for case in cases if int(case["init_state"]) == 0]
    assert cases
    for case in cases:
        got = outcome(crypto.poseidon_hash, [int(n) for n in case["inputs"]])
        assert got == (case["output"] and int(case["output"][0]))


@pytest.mark.parametrize(
    ("instance", "width", "digest"),
    [
        ("poseidon", 3, 1),
        ("poseidon2-bls12-381", 3, 1),
        ("poseidon2-goldilocks", 12, 4),
        ("poseidon2-babybear", 24, 8),
    ],
)
def test_merkle_trees(shared, instance, width, digest):
    permutation = crypto.Permutation(instance, width)
    answers = json.loads((shared / "vectors/poseidon2/known-answers.json").read_text())
    known = [[[int(n, 16) for n in case[key]] for key in ("input", "output")] for case in answers]
    is_published = instance in ("poseidon2-bls12-381", "poseidon2-goldilocks")
    assert any(outcome(permutation.permute, x) == y for x, y in known) == is_published
    tree = crypto.MerkleTree(permutation, range(5 * digest))
    claim = range(2 * digest, 3 * digest), tree.prove(2)
    assert outcome(permutation.verify_merkle_proof, tree.root, 5, 2, *claim) is True
    assert outcome(permutation.verify_merkle_proof, tree.root, 5, 3, *claim) is False
