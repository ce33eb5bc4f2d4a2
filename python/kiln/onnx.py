"""ONNX models, on any back end."""

import json
import os
from collections.abc import Mapping
from typing import Any

from kiln._handles import handle_list, read_json, view
from kiln._library import Data
from kiln._ops import _Outputs
from kiln._session import Session, default_session
from kiln._tensor import Array, Input, Operands, Tensor
from kiln.errors import ArgumentError

__all__ = ["Model", "inspect"]


def inspect(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return a model's inputs, outputs and operators, and as "unsupported" any that kiln lacks."""
    return dict(read_json("onnx_inspect", path))


class Model:
    """A model from a file, a folder or bytes. Any number of threads may run it at once.

    `info` is what `inspect` gives. `precision` says how linear layers multiply: float32,
    bfloat16, float16 or int8.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | Data,
        *,
        precision: str = "float32",
        session: Session | None = None,
    ) -> None:
        self.session = session or default_session()
        name = "onnx_load" if isinstance(source, str | os.PathLike) else "onnx_decode"
        self._handle = self.session._create("onnx", name, source, {"precision": precision})
        self.info: dict[str, Any] = read_json("onnx_describe", self._handle)

    def _operands(self, inputs: Mapping[str, Input]) -> Operands:
        names = [value["name"] for value in self.info["inputs"]]
        if not isinstance(inputs, Mapping) or set(inputs) != set(names):
            got = list(inputs) if isinstance(inputs, Mapping) else type(inputs).__name__
            raise ArgumentError(f"got {got}, want a dict of the inputs {self.info['inputs']}")
        arrays = [inputs[name] for name in names]
        tensors = [x if isinstance(x, Tensor) else Tensor(x, session=self.session) for x in arrays]
        return Operands(self.session, *tensors)

    def apply(self, inputs: Mapping[str, Input]) -> list[Tensor]:
        """Run the model, and leave its outputs on the device."""
        given, count = self._operands(inputs), len(self.info["outputs"])
        outputs = _Outputs(self.session, count)
        outputs.inputs = given
        arguments = handle_list(given.handles), len(inputs), outputs, count
        self.session._call("onnx_run", self._handle, *arguments)
        return [Tensor._of(self.session, handle) for handle in outputs.take()]

    def run(self, inputs: Mapping[str, Input]) -> list[Array]:
        """Return the outputs in the graph's order, given each input by its name."""
        return [y.numpy().copy() for y in self.apply(inputs)]  # one may be a weight, or an input

    def profile(self, inputs: Mapping[str, Input]) -> list[dict[str, Any]]:
        """Run the model node by node, and return the name, operator and seconds of each."""
        given = self._operands(inputs)
        arguments = self._handle, handle_list(given.handles), len(inputs)
        times = self.session._create("buffer", "onnx_profile", *arguments, needs=given)
        return list(json.loads(view(times, "uint8").tobytes()))
