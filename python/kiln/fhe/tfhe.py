"""Exact computation on encrypted unsigned integers and bits.

Keys and ciphertexts pickle, and their bytes are those of the `kiln fhe` commands' files.
"""

import ctypes
from collections.abc import Callable, Iterable
from typing import ClassVar, Self, TypeVar

import numpy as np

from kiln._handles import Handle, create, handle_list, read_bytes, view
from kiln._library import Data, call
from kiln._session import Session, default_session
from kiln.errors import ArgumentError

__all__ = ["Bits", "EvaluationKey", "Evaluator", "PublicKey", "SecretKey", "Uint"]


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


class Uint(_Stored):
    """An encrypted unsigned integer."""

    _family, _kind = "tfhe_value", "uint"


class Bits(_Stored):
    """A list of encrypted bits."""

    _family, _kind = "tfhe_value", "bits"


class EvaluationKey(_Stored):
    """A key that computes, and can neither encrypt nor decrypt."""

    _kind = "evaluation"


class _Encrypter(_Stored):
    def encrypt(self, value: int, bits: int) -> Uint:
        """Encrypt an unsigned integer of 4 to 64 bits."""
        return Uint._made_by("tfhe_encrypt_uint", self._handle, value, bits)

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
    """A new secret key. parameters is "integers" for Uint, or "gates" for Bits."""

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

    def decrypt(self, x: Uint) -> int:
        """Decrypt an integer."""
        value = ctypes.c_uint64()
        call("tfhe_decrypt_uint", self._handle, x._handle, ctypes.byref(value))
        return value.value

    def decrypt_bits(self, x: Bits) -> list[bool]:
        """Decrypt a list of bits."""
        bits = view(create("buffer", "tfhe_decrypt_bits", self._handle, x._handle), np.bool_)
        return [bool(bit) for bit in bits]


_Value = TypeVar("_Value", Uint, Bits)


class Evaluator:
    """An evaluation key on a session's device."""

    def __init__(self, key: EvaluationKey, *, session: Session | None = None) -> None:
        self.session = session or default_session()
        self._handle = self.session._create("tfhe_evaluator", "tfhe_evaluator_create", key._handle)

    def apply(self, op: str, first: _Value, *others: _Value) -> _Value:
        """Compute on ciphertexts.

        On integers, op is add, sub, mul (all modulo 2^bits), lt, eq, min, max, and, or or xor.
        On bits it is and, nand, or, nor, xor, xnor or not. On both, select takes a condition and
        two values.
        """
        operands: list[Handle | None] = [first._handle, *(x._handle for x in others)]
        arguments = (self._handle, op, handle_list(operands), len(operands))
        return first._of(self.session._create("tfhe_value", "tfhe_apply", *arguments))
