"""Approximate computation on encrypted vectors.

Do not reveal decryptions to whoever chose the computation.
"""

import ctypes
import operator
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kiln._handles import Handle, create, read_bytes, view
from kiln._library import Data, call
from kiln._session import Session, default_session
from kiln.errors import DTypeError, ShapeError

__all__ = ["Ciphertext", "Evaluator", "Keys", "SecretKey", "generate_keys"]


def _vector(values: ArrayLike) -> tuple[NDArray[np.float64], int]:
    given = np.asarray(values)
    if given.dtype.kind not in "buif":
        raise DTypeError(f"got dtype {given.dtype}, want real numbers")
    if given.ndim > 1:
        raise ShapeError(f"got shape {given.shape}, want a vector")
    return np.array(given, np.float64, ndmin=1), given.size


class Keys:
    """The public part of a key set, which encrypts and computes. generate_keys makes one."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def to_bytes(self) -> bytes:
        """Return the stored form."""
        return read_bytes("ckks_keys_encode", self._handle)

    @classmethod
    def from_bytes(cls, data: Data) -> Self:
        """Read the stored form."""
        return cls(create("ckks_keys", "ckks_keys_decode", data))

    def allow_insecure(self) -> Self:
        """Return the same keys, which encrypt even if they have less than 128 bits of security."""
        return type(self)(create("ckks_keys", "ckks_keys_allow_insecure", self._handle))


class SecretKey:
    """The secret of a key set. generate_keys makes one."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def decrypt(self, x: "Ciphertext") -> NDArray[np.float64]:
        """Return the number in every slot, rounded to the precision that it has.

        A result that may have overflowed its level is an error: see Ciphertext.assume_bound.
        """
        return view(create("buffer", "ckks_decrypt", self._handle, x._handle), np.float64)

    def decrypt_with_noise(self, x: "Ciphertext") -> NDArray[np.float64]:
        """Return the numbers unrounded and unchecked. With x, they give away the key."""
        values = create("buffer", "ckks_decrypt_with_noise", self._handle, x._handle)
        return view(values, np.float64)

    def to_bytes(self) -> bytes:
        """Return the stored form, which is in the clear."""
        return read_bytes("ckks_secret_encode", self._handle)

    @classmethod
    def from_bytes(cls, keys: Keys, data: Data) -> Self:
        """Read the stored secret of some keys."""
        return cls(create("ckks_secret", "ckks_secret_decode", keys._handle, data))


def generate_keys(preset: str = "depth7", rotations: Iterable[int] = ()) -> tuple[SecretKey, Keys]:
    """Make a key set at 128-bit security, which can rotate by these steps.

    A preset allows so many products in a row: depth3 on 4,096 slots, depth5 and depth7 on 8,192,
    and depth9, depth13 and depth17 on 16,384. bootstrap10 has 32,768, and 4 GB of keys with which
    Ciphertext.bootstrap gives its levels back.
    """
    steps = np.array([operator.index(step) for step in rotations], np.int64)
    secret, keys = Handle("ckks_secret"), Handle("ckks_keys")
    default_session()._call("ckks_generate", preset, steps, len(steps), secret.out, keys.out)
    return SecretKey(secret), Keys(keys)


class Evaluator:
    """Keys on a session's device."""

    def __init__(self, keys: Keys, *, session: Session | None = None) -> None:
        self.session = session or default_session()
        self._handle = self.session._create("ckks_evaluator", "ckks_evaluator_create", keys._handle)

    def encrypt(self, values: ArrayLike) -> "Ciphertext":
        """Encrypt a vector. The slots after it hold 0."""
        return Ciphertext(self, "ckks_encrypt", *_vector(values))

    def ciphertext_from_bytes(self, data: Data) -> "Ciphertext":
        """Read a stored ciphertext of this key set."""
        return Ciphertext(self, "ckks_value_decode", data)


class Ciphertext:
    """An encrypted vector, from an Evaluator.

    +, - and * work slot by slot with a ciphertext, a vector or a number. A product takes a level.
    """

    __array_ufunc__ = None  # so that array * ciphertext comes here

    def __init__(self, evaluator: Evaluator, name: str, *arguments: object) -> None:
        self.evaluator = evaluator
        self._handle = evaluator.session._create(
            "ckks_value", name, evaluator._handle, *arguments, needs=evaluator
        )

    def _apply(self, op: str, other: "Ciphertext | ArrayLike") -> "Ciphertext":
        if isinstance(other, Ciphertext):
            return Ciphertext(self.evaluator, "ckks_apply", op, self._handle, other._handle)
        numbers, count = _vector(other)
        if np.ndim(other) == 0:
            op, numbers = ("add_scalar", -numbers) if op == "sub" else (f"{op}_scalar", numbers)
        return Ciphertext(self.evaluator, "ckks_apply_plain", op, self._handle, numbers, count)

    def __add__(self, other: "Ciphertext | ArrayLike") -> "Ciphertext":
        return self._apply("add", other)

    def __sub__(self, other: "Ciphertext | ArrayLike") -> "Ciphertext":
        return self._apply("sub", other)

    def __mul__(self, other: "Ciphertext | ArrayLike") -> "Ciphertext":
        return self._apply("mul", other)

    def __neg__(self) -> "Ciphertext":
        return self * -1

    def __rsub__(self, other: ArrayLike) -> "Ciphertext":
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    def assume_bound(self, limit: float) -> "Ciphertext":
        """Return the same values, with your word that none has a magnitude above limit.

        A ciphertext from bytes needs that if a result of it is to use the last level.
        """
        return Ciphertext(self.evaluator, "ckks_assume_bound", self._handle, float(limit))

    def rotate(self, steps: int) -> "Ciphertext":
        """Move slot i + steps to slot i."""
        return Ciphertext(self.evaluator, "ckks_rotate", self._handle, steps)

    def polynomial(self, coefficients: ArrayLike) -> "Ciphertext":
        """Evaluate a polynomial in each slot, from its constant term up."""
        return self._function("polynomial", coefficients)

    def inverse(self, low: float, high: float) -> "Ciphertext":
        """Return 1/x, for values from low to high, which have one sign."""
        return self._function("inverse", [low, high])

    def sqrt(self, low: float, high: float) -> "Ciphertext":
        """Return the square roots, for values from low, which is above 0, to high."""
        return self._function("sqrt", [low, high])

    def sign(self, gap: float, limit: float) -> "Ciphertext":
        """Return 1 or -1, for magnitudes from gap to limit. Smaller ones give something between."""
        return self._function("sign", [gap, limit])

    def greater(self, other: "Ciphertext", gap: float, limit: float) -> "Ciphertext":
        """Return 1 where this is the greater, else 0. gap and limit bound the difference."""
        return self._compare("gt", other, gap, limit)

    def maximum(self, other: "Ciphertext", gap: float, limit: float) -> "Ciphertext":
        """Return the greater in each slot. gap and limit bound the difference."""
        return self._compare("max", other, gap, limit)

    def minimum(self, other: "Ciphertext", gap: float, limit: float) -> "Ciphertext":
        """Return the lesser in each slot. gap and limit bound the difference."""
        return self._compare("min", other, gap, limit)

    def bootstrap(self) -> "Ciphertext":
        """Return the same values at the top level. They should be between -1 and 1."""
        return Ciphertext(self.evaluator, "ckks_bootstrap", self._handle)

    @property
    def level(self) -> int:
        """How many more products it can take."""
        level = ctypes.c_size_t()
        call("ckks_level", self._handle, ctypes.byref(level))
        return level.value

    def _function(self, op: str, numbers: ArrayLike) -> "Ciphertext":
        return Ciphertext(self.evaluator, "ckks_apply_plain", op, self._handle, *_vector(numbers))

    def _compare(self, op: str, other: "Ciphertext", gap: float, limit: float) -> "Ciphertext":
        if not isinstance(other, Ciphertext):
            raise DTypeError(f"got {type(other).__name__}, want a Ciphertext")
        operands = self._handle, other._handle, float(gap), float(limit)
        return Ciphertext(self.evaluator, "ckks_compare", op, *operands)

    def to_bytes(self) -> bytes:
        """Return the stored form."""
        return read_bytes("ckks_value_encode", self._handle)
