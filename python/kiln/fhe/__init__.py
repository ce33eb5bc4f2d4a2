"""Homomorphic encryption, and the transforms beneath it. None of it has been audited."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kiln._library import call
from kiln._session import Session
from kiln._tensor import Input, Operands
from kiln.errors import ArgumentError
from kiln.fhe import ckks, tfhe

__all__ = ["ckks", "ntt", "polymul", "primes", "tfhe"]

Moduli = int | Sequence[int]


def primes(n: int, bits: int, count: int = 1) -> list[int]:
    """Return the greatest primes of so many bits that suit polynomials of size n."""
    found = np.empty(count, np.uint64)
    call("ntt_primes", n, bits, found, count)
    return [int(p) for p in found]


def _moduli(moduli: Moduli) -> tuple[NDArray[np.uint64], int]:
    given = list(moduli) if isinstance(moduli, Sequence | np.ndarray) else [moduli]
    if not all(isinstance(m, int | np.integer) and 0 < m < 1 << 64 for m in given):
        raise ArgumentError(f"got the moduli {given}, want primes of at most 61 bits")
    return np.array(given, np.uint64), len(given)


def ntt(
    x: Input, moduli: Moduli, *, inverse: bool = False, session: Session | None = None
) -> NDArray[np.uint64]:
    """Return the negacyclic transform of uint64 [..., limbs, n], with a limb for each modulus."""
    return Operands(session, x).compute("ntt", *_moduli(moduli), bool(inverse))


def polymul(
    a: Input, b: Input, moduli: Moduli, *, session: Session | None = None
) -> NDArray[np.uint64]:
    """Return a times b modulo X^n + 1, for coefficients shaped as in ntt."""
    return Operands(session, a, b).compute("polymul", *_moduli(moduli))
