"""CKKS in OpenFHE, on its OpenMP threads. peer.go describes the protocol.

Usage: openfhe_ckks.py multiply|rotate|bootstrap LOG_N MODULI FIRST_BITS SCALE_BITS DIGITS

The files x and y hold a float64 for each slot, and so does the result. Security is the
caller's to judge, as some rings are only for timing.

The bootstrap is OpenFHE's fastest for real values: it starts with the transform to
coefficients. It leaves MODULI primes, and those which that transform needs next time.
"""

import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np
import openfhe
from turns import take_turns

FACTORS = [4, 4]  # of the two transforms of a bootstrap, as in kiln's preset


def context(
    case: str, log_n: int, moduli: int, first: int, scale: int, digits: int
) -> tuple[Any, int]:
    """Make a context with the settings under which OpenFHE is fastest, and return its depth too."""
    p = openfhe.CCParamsCKKSRNS()
    p.SetSecurityLevel(openfhe.HEStd_NotSet)
    p.SetRingDim(1 << log_n)
    p.SetFirstModSize(first)
    p.SetScalingModSize(scale)
    p.SetNumLargeDigits(digits)
    p.SetScalingTechnique(openfhe.FIXEDMANUAL)
    depth = moduli - 1
    if case == "bootstrap":
        secret = openfhe.SecretKeyDist.SPARSE_ENCAPSULATED
        p.SetSecretKeyDist(secret)
        depth += openfhe.CryptoContext.GetBootstrapDepth(FACTORS, secret)
        depth += 1  # it refuses an input with no level to spare
    p.SetMultiplicativeDepth(depth)
    cc = openfhe.GenCryptoContext(p)
    for feature in (openfhe.PKE, openfhe.KEYSWITCH, openfhe.LEVELEDSHE, openfhe.ADVANCEDSHE):
        cc.Enable(feature)
    return cc, depth


def main(case: str, log_n: int, moduli: int, first: int, scale: int, digits: int) -> None:
    """Take turns at one case, and print its decrypted result."""
    cc, depth = context(case, log_n, moduli, first, scale, digits)
    keys, slots = cc.KeyGen(), 1 << (log_n - 1)
    cc.EvalMultKeyGen(keys.secretKey)
    spent = 0
    if case == "rotate":
        cc.EvalRotateKeyGen(keys.secretKey, [1])
    if case == "bootstrap":
        cc.Enable(openfhe.FHE)
        cc.EvalBootstrapSetup(FACTORS, [0, 0], slots, BTSlotsEncoding=True)
        cc.EvalBootstrapKeyGen(keys.secretKey, slots)
        spent = depth - FACTORS[1] - 1
    x, y = (
        cc.Encrypt(keys.publicKey, cc.MakeCKKSPackedPlaintext(np.fromfile(name).tolist(), 1, spent))
        for name in "xy"
    )
    cases: dict[str, Callable[[], Any]] = {
        "multiply": lambda: cc.Rescale(cc.EvalMult(x, y)),
        "rotate": lambda: cc.EvalRotate(x, 1),
        "bootstrap": lambda: cc.EvalBootstrap(x),
    }
    result = cases[case]()
    take_turns("OpenFHE " + ".".join(version("openfhe").split(".")[:3]), cases[case])
    if case == "bootstrap" and result.GetLevel() != spent + 1 - moduli:
        sys.exit(f"got a result at level {result.GetLevel()}, want {spent + 1 - moduli}")
    values = cc.Decrypt(result, keys.secretKey).GetRealPackedValue()
    sys.stdout.buffer.write(np.array(values).tobytes())


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
