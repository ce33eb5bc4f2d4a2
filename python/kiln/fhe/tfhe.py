"""Exact computation on encrypted integers and bits.

Keys and ciphertexts pickle, and their bytes are those of the `kiln fhe` commands' files.
"""

import ctypes
import operator
from collections.abc import Callable, Iterable
from typing import ClassVar, Self, overload

import numpy as np

from kiln._handles import Handle, create, handle_list, read_bytes, view
from kiln._library import Data, call
from kiln._session import Session, default_session
from kiln.errors import ArgumentError

__all__ = ["Bits", "EvaluationKey", "Evaluator", "Integer", "PublicKey", "SecretKey", "Uint"]


class _Stored:
    _handle: Handle
    _family: ClassVar[str] = "tfhe_key"
    _kind: ClassVar[str]

    @classmethod
    def _of(cls, handle: Handle) -> Self:
        self = cls.__new__(cls)
        self._handle = handle
        return self

    @classmethod
    def _made_by(cls, name: str, *arguments: object) -> Self:
        return cls._of(create(cls._family, name, *arguments))

    def to_bytes(self) -> bytes:
        """Return the stored form."""
        return read_bytes(f"{self._family}_encode", self._handle)

    @classmethod
    def from_bytes(cls, data: Data) -> Self:
        """Read the stored form."""
        return cls._made_by(f"{cls._family}_decode", cls._kind, data)

    def __reduce__(self) -> tuple[Callable[[Data], Self], tuple[bytes]]:
        return self.from_bytes, (self.to_bytes(),)


class _Encrypted(_Stored):
    _family = "tfhe_value"

    def __bool__(self) -> bool:
        raise TypeError("an encrypted value has no truth value; decrypt it, or apply 'select'")


class Integer(_Encrypted):
    """An encrypted integer, or a list of them. Its length, size and sign are public."""

    _kind = "uint"

    def _describe(self) -> tuple[int, int, bool]:
        count, bits, signed = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_int32()
        call("tfhe_describe", self._handle, *map(ctypes.byref, (count, bits, signed)))
        return count.value, bits.value, bool(signed.value)

    def __len__(self) -> int:
        return self._describe()[0]

    @property
    def bits(self) -> int:
        """The size of each integer."""
        return self._describe()[1]

    @property
    def signed(self) -> bool:
        """Whether the integers are signed."""
        return self._describe()[2]


Uint = Integer


_Plain = int | Iterable[int]


def _plain(values: _Plain) -> Integer:
    given = [operator.index(v) for v in (values if isinstance(values, Iterable) else [values])]
    signed = any(v < 0 for v in given)
    try:
        words = np.array(given, np.int64 if signed else np.uint64)
    except OverflowError:
        raise ArgumentError("a value is out of range for 64 bits") from None
    return Integer._made_by("tfhe_plain", words, len(given), signed)


class Bits(_Encrypted):
    """A list of encrypted bits."""

    _kind = "bits"


class EvaluationKey(_Stored):
    """A key that computes, and can neither encrypt nor decrypt."""

    _kind = "evaluation"


class _Encrypter(_Stored):
    def encrypt(self, value: _Plain, bits: int, *, signed: bool = False) -> Integer:
        """Encrypt an integer of 4 to 64 bits, or a list of them."""
        plain = _plain(value)
        return Integer._made_by("tfhe_encrypt_integers", self._handle, plain._handle, bits, signed)

    def encrypt_bits(self, bits: Iterable[bool]) -> Bits:
        """Encrypt a list of bits."""
        given = list(bits)
        if any(bit not in (0, 1) for bit in given):
            raise ArgumentError("want bits that are 0 or 1")
        return Bits._made_by(
            "tfhe_encrypt_bits", self._handle, np.array(given, np.uint8), len(given)
        )


class PublicKey(_Encrypter):
    """A key that only encrypts."""

    _kind = "public"


class SecretKey(_Encrypter):
    """A new secret key. parameters is "integers", or "gates", which is faster but only for Bits."""

    _kind = "secret"

    def __init__(self, parameters: str = "integers") -> None:
        self._handle = create(self._family, "tfhe_generate", parameters)

    def public_key(self) -> PublicKey:
        """Make a key for those who encrypt."""
        return PublicKey._of(self._derive("public"))

    def evaluation_key(self) -> EvaluationKey:
        """Make a key for those who compute."""
        return EvaluationKey._of(self._derive("evaluation"))

    def _derive(self, kind: str) -> Handle:
        key = Handle(self._family)
        default_session()._call("tfhe_derive", self._handle, kind, key.out)
        return key

    def decrypt(self, x: Integer) -> int:
        """Decrypt one integer."""
        if len(x) != 1:
            raise ArgumentError(f"got a list of {len(x)} integers, which decrypt_list takes")
        return self.decrypt_list(x)[0]

    def decrypt_list(self, x: Integer) -> list[int]:
        """Decrypt a list of integers."""
        values = create("buffer", "tfhe_decrypt_integers", self._handle, x._handle)
        return [int(v) for v in view(values, np.int64 if x.signed else np.uint64)]

    def decrypt_bits(self, x: Bits) -> list[bool]:
        """Decrypt a list of bits."""
        bits = view(create("buffer", "tfhe_decrypt_bits", self._handle, x._handle), np.bool_)
        return [bool(bit) for bit in bits]


class Evaluator:
    """An evaluation key on a session's device."""

    def __init__(self, key: EvaluationKey, *, session: Session | None = None) -> None:
        self.session = session or default_session()
        self._handle = self.session._create("tfhe_evaluator", "tfhe_evaluator_create", key._handle)

    def _run(self, name: str, *arguments: object) -> Handle:
        return self.session._create("tfhe_value", name, self._handle, *arguments)

    @overload
    def apply(self, op: str, first: Bits, *others: Bits) -> Bits: ...

    @overload
    def apply(self, op: str, first: Integer | _Plain, *others: Integer | _Plain) -> Integer: ...

    def apply(
        self, op: str, first: Bits | Integer | _Plain, *others: Bits | Integer | _Plain
    ) -> Bits | Integer:
        """Compute on ciphertexts.

        On integers, op is add, sub, mul, div, rem, neg, abs, lt, le, gt, ge, eq, ne, min, max,
        and, or, xor, not, shl, shr, rotl or rotr. Results wrap, and division truncates, as in C.
        Any operand but one may be a plain int or a list of them. On bits, op is and, nand, or,
        nor, xor, xnor or not. On both, select takes a condition and two values.
        """
        values = [x if isinstance(x, Bits | Integer) else _plain(x) for x in (first, *others)]
        operands: list[Handle | None] = [x._handle for x in values]
        return values[0]._of(self._run("tfhe_apply", op, handle_list(operands), len(operands)))

    def cast(self, x: Integer | Bits, bits: int, *, signed: bool = False) -> Integer:
        """Return x in another size and sign. Of Bits, each run of so many gives an integer."""
        return Integer._of(self._run("tfhe_cast", x._handle, bits, signed))

    def to_bits(self, x: Integer) -> Bits:
        """Return each integer's bits, from the least significant."""
        return Bits._of(self._run("tfhe_to_bits", x._handle))
