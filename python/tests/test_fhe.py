import os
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
    pair = evaluator.apply("div", secret.encrypt([-7, 6], 4, signed=True), [2, -3])
    assert (len(pair), pair.bits, pair.signed) == (2, 4, True)
    assert secret.decrypt_list(pair) == [-3, -2]
    assert secret.decrypt_list(evaluator.cast(pair, 8)) == [253, 254]
    assert secret.decrypt(evaluator.cast(evaluator.to_bits(pair), 8)) == 0xED
    assert secret.decrypt(evaluator.apply("sub", 255, a)) == 55
    with pytest.raises(TypeError, match="no truth value"):
        bool(evaluator.apply("lt", a, b))
    with pytest.raises(ValueError, match="past the width"):
        evaluator.apply("shl", a, 8)
    with pytest.raises(ValueError, match="one sign"):
        evaluator.apply("add", a, pair)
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


def test_ckks_functions():
    secret, keys = ckks.generate_keys("depth9")
    evaluator, a = ckks.Evaluator(keys), rng.uniform(1, 4, 100)
    b = a + rng.choice([-1, 1], 100) * rng.uniform(0.7, 1, 100)
    x, y = evaluator.encrypt(a), evaluator.encrypt(b)
    for got, want in [
        (x.inverse(1, 4), 1 / a),
        (x.sqrt(1, 4), np.sqrt(a)),
        ((x - y).sign(0.7, 1), np.sign(a - b)),
        (x.greater(y, 0.7, 1), a > b),
        (x.maximum(y, 0.7, 1), np.maximum(a, b)),
        (x.minimum(y, 0.7, 1), np.minimum(a, b)),
    ]:
        assert got.level < x.level == 9
        np.testing.assert_allclose(secret.decrypt(got)[:100], want, atol=1e-4)
    with pytest.raises(ValueError, match="no bootstrap keys"):
        x.bootstrap()


@pytest.mark.skipif(os.environ.get("KILN_FULL") != "1", reason="its keys take 4 GB")
def test_ckks_bootstrap():
    secret, keys = ckks.generate_keys("bootstrap10")
    a = rng.uniform(-1, 1, 32768)
    x = ckks.Evaluator(keys).encrypt(a)
    y = (x * x).bootstrap()
    assert y.level == 10
    np.testing.assert_allclose(secret.decrypt(y), a * a, atol=2e-3)


def test_ckks_overflow_is_an_error():
    secret, keys = ckks.generate_keys("depth3")
    evaluator = ckks.Evaluator(keys)

    def eighth_power(x):
        for _ in range(3):
            x = x * x
        return x

    with pytest.raises(ValueError, match="overflow"):
        secret.decrypt(eighth_power(evaluator.encrypt(np.full(4096, 2))))
    stored = evaluator.ciphertext_from_bytes(evaluator.encrypt(np.full(4096, 1.5)).to_bytes())
    with pytest.raises(ValueError, match="overflow"):
        eighth_power(stored).to_bytes()
    result = evaluator.ciphertext_from_bytes(eighth_power(stored.assume_bound(1.5)).to_bytes())
    np.testing.assert_allclose(secret.decrypt(result), 1.5**8, atol=1e-4)


def test_ckks_noise_is_rounded_off():
    secret, keys = ckks.generate_keys("depth3")
    x = ckks.Evaluator(keys).encrypt([1.5, -2])
    assert secret.decrypt(x)[:2].tolist() == [1.5, -2]
    assert 0 < np.abs(secret.decrypt_with_noise(x)[2:]).max() < 1e-7


def test_ckks_weak_keys_encrypt_only_by_name(checkout):
    stored = checkout / "fhe/ckks/testdata/v1"
    keys = ckks.Keys.from_bytes((stored / "toy.keys").read_bytes())
    secret = ckks.SecretKey.from_bytes(keys, (stored / "toy.secret").read_bytes())
    with pytest.raises(ValueError, match="insecure"):
        ckks.Evaluator(keys).encrypt([3])
    assert secret.decrypt(ckks.Evaluator(keys.allow_insecure()).encrypt([3]))[0] == 3
