"""Load a GGUF file with ggml itself, and write each tensor's values as it decodes them.

Usage: ggml_values.py IN.gguf OUT.json

The output maps each name, as the checkpoint had it, to a list of numbers as text.
"""

import ctypes as c
import json
import sys
from pathlib import Path
from typing import Any

PLAIN: dict[int, Any] = {
    0: c.c_float,
    24: c.c_int8,
    25: c.c_int16,
    26: c.c_int32,
    27: c.c_int64,
    28: c.c_double,
}
ggml = c.CDLL(f"{sys.prefix}/lib/libggml-base.so")


class Parameters(c.Structure):
    """gguf_init_params."""

    _fields_ = (("no_alloc", c.c_bool), ("context", c.POINTER(c.c_void_p)))


class Traits(c.Structure):
    """The start of ggml_type_traits."""

    _fields_ = (
        ("name", c.c_char_p),
        ("sizes", c.c_int64 * 3),
        ("quantized", c.c_bool),
        ("to_float", c.CFUNCTYPE(None, c.c_void_p, c.c_void_p, c.c_int64)),
    )


def call(name: str, result: object, *arguments: object) -> Any:  # noqa: ANN401 (result decides)
    """Call a function of ggml."""
    function = getattr(ggml, name)
    function.restype = result
    return function(*arguments)


context = c.c_void_p()
parameters = Parameters(False, c.pointer(context))
file = c.c_void_p(call("gguf_init_from_file", c.c_void_p, sys.argv[1].encode(), parameters))
assert file, "ggml refuses the file"
tensors = {}
for index in map(c.c_int64, range(call("gguf_get_n_tensors", c.c_int64, file))):
    name = call("gguf_get_tensor_name", c.c_char_p, file, index)
    kind = call("gguf_get_tensor_type", c.c_int, file, index)
    tensor = c.c_void_p(call("ggml_get_tensor", c.c_void_p, context, name))
    count = call("ggml_nelements", c.c_int64, tensor)
    values = (PLAIN.get(kind, c.c_float) * count)()
    data = call("ggml_get_data", c.c_void_p, tensor)
    if kind in PLAIN:
        c.memmove(values, data, c.sizeof(values))
    else:
        call("ggml_get_type_traits", c.POINTER(Traits), kind).contents.to_float(data, values, count)
    key = call("gguf_find_key", c.c_int64, file, b"kiln.name." + name)
    if key >= 0:
        name = call("gguf_get_val_str", c.c_char_p, file, c.c_int64(key))
    tensors[name.decode()] = [str(v) for v in values]
Path(sys.argv[2]).write_text(json.dumps(tensors))
