"""Write foreign.safetensors: the types that kiln lacks, each beside PyTorch's float32 of it.

Usage: foreign.py FILE

The header is written here, since the safetensors package does not take them all from PyTorch.
"""

import json
import sys
from pathlib import Path

import torch

codes = torch.arange(256, dtype=torch.uint8).reshape(8, 32)
tensors = {
    "F8_E4M3": codes.view(torch.float8_e4m3fn),
    "F8_E5M2": codes.view(torch.float8_e5m2),
    "F8_E4M3FNUZ": codes.view(torch.float8_e4m3fnuz),
    "F8_E5M2FNUZ": codes.view(torch.float8_e5m2fnuz),
    "F8_E8M0": codes.view(torch.float8_e8m0fnu),
    "C64": torch.tensor([1 + 2j, -3j], dtype=torch.complex64),
}
header, data = {}, b""
for dtype, x in tensors.items():
    want = torch.view_as_real(x) if x.is_complex() else x.float()
    for name, kind, t in ((dtype, dtype, x), (f"{dtype}.want", "F32", want.flatten())):
        stored = t.view(torch.uint8).numpy().tobytes()
        span = [len(data), len(data) + len(stored)]
        header[name] = {"dtype": kind, "shape": list(t.shape), "data_offsets": span}
        data += stored
text = json.dumps(header).encode()
Path(sys.argv[1]).write_bytes(len(text).to_bytes(8, "little") + text + data)
