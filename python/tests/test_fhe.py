import pickle

import numpy as np
import pytest

from kiln import errors, fhe
from kiln.fhe import ckks, tfhe

rng = np.random.default_rng(4)


def test_polymul_is_the_schoolbook_product():
    (q,) = fhe.primes(256, 50)
    a, b = rng.integers(q, size=(2, 1, 256), dtype=np.uint64)
    whole = np.append(np.convolve(a[0].astype(object), b[0].astype(object)), 0)
    assert fhe.polymul(a, b, q)[0].tolist() == ((whole[:256] - whole[256:]) % q).tolist()
    np.testing.assert_array_equal(fhe.ntt(fhe.ntt(a, q), [q], inverse=True), a)
    with pytest.raises(ValueError, match="prime"):
        fhe.ntt(a, q + 2)


def test_integers():
    secret = tfhe.SecretKey()
    evaluator = tfhe.Evaluator(secret.evaluation_key())
    a, b = secret.encrypt(200, 8), pickle.loads(pickle.dumps(secret.encrypt(100, 8)))
    assert secret.decrypt(evaluator.apply("add", a, b)) == 44
    assert secret.decrypt(evaluator.apply("lt", b, a)) == 1
    for value in (256, -1, 1 << 64):
        with pytest.raises(ValueError, match="out of range"):
            secret.encrypt(value, 8)
    with pytest.raises(errors.FormatError):
        tfhe.Uint.from_bytes(a.to_bytes()[:-1])
    with pytest.raises(ValueError, match="key set"):
        tfhe.SecretKey().decrypt(a)


def test_gates():
    secret = tfhe.SecretKey.from_bytes(tfhe.SecretKey("gates").to_bytes())
    a, b = secret.encrypt_bits([0, 0, 1, 1]), secret.public_key().encrypt_bits([0, 1, 0, 1])
    nand = tfhe.Evaluator(secret.evaluation_key()).apply("nand", a, b)
    assert secret.decrypt_bits(nand) == [True, True, True, False]


def test_ckks():
    secret, keys = ckks.generate_keys("depth3", rotations=[1])
    keys = ckks.Keys.from_bytes(keys.to_bytes())
    secret, evaluator = ckks.SecretKey.from_bytes(keys, secret.to_bytes()), ckks.Evaluator(keys)
    a, b = rng.random((2, 4096))
    x = evaluator.ciphertext_from_bytes(evaluator.encrypt(a).to_bytes())
    y = 1 - (b * (x * x - 0.5) + x.rotate(1) - b)
    np.testing.assert_allclose(
        secret.decrypt(y), 1 - (b * (a * a - 0.5) + np.roll(a, -1) - b), atol=1e-5
    )
    np.testing.assert_allclose(secret.decrypt(x.polynomial([1, 0, 2])), 1 + 2 * a * a, atol=1e-5)
    with pytest.raises(ValueError, match="key"):
        x.rotate(2)
