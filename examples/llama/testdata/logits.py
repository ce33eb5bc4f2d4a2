"""Computes a GGUF model's logits with PyTorch, in float64.

Usage: logits.py MODEL.gguf OUT.npy TOKEN...

The result is [2, tokens, vocabulary]: exact, and then with the input of every
product rounded to int8 in runs of 32. logits.npy is that for the generated model.
"""

import sys

import gguf
import numpy as np
import torch
from torch.nn import functional


def to_int8(x: torch.Tensor) -> torch.Tensor:
    """Round each run of 32 values to 255 levels."""
    runs = x.reshape(-1, 32)
    step = runs.abs().amax(-1, keepdim=True) / 127
    return ((runs / step).round() * step).reshape(x.shape)


def logits(reader: gguf.GGUFReader, tokens: list[int], coarse: bool) -> torch.Tensor:
    """Return the logits after each token."""
    weights = {
        t.name.removesuffix(".weight"): torch.tensor(
            gguf.dequantize(t.data, t.tensor_type)
        ).double()
        for t in reader.tensors
    }

    def setting(key: str) -> float:
        return float(reader.fields["llama." + key].contents())

    dim = int(setting("embedding_length") / setting("attention.head_count"))
    speeds = setting("rope.freq_base") ** (-torch.arange(0, dim, 2).double() / dim)
    turns = torch.exp(1j * torch.outer(torch.arange(len(tokens)).double(), speeds))

    def linear(x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(to_int8(x) if coarse else x, weights[name])

    def norm(x: torch.Tensor, name: str) -> torch.Tensor:
        eps = setting("attention.layer_norm_rms_epsilon")
        return functional.rms_norm(x, x.shape[-1:], weights[name], eps)

    def heads(x: torch.Tensor) -> torch.Tensor:
        return x.reshape(len(tokens), -1, dim).transpose(0, 1).contiguous()

    def rope(x: torch.Tensor) -> torch.Tensor:
        pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)))
        return torch.view_as_real(pairs * turns).flatten(-2)

    x = weights["token_embd"][tokens]
    for layer in range(int(setting("block_count"))):
        block = f"blk.{layer}."
        h = norm(x, block + "attn_norm")
        q, k, v = (heads(linear(h, block + "attn_" + part)) for part in "qkv")
        mixed = functional.scaled_dot_product_attention(
            rope(q), rope(k), v, is_causal=True, enable_gqa=True
        )
        x = x + linear(mixed.transpose(0, 1).flatten(1), block + "attn_output")
        h = norm(x, block + "ffn_norm")
        gated = functional.silu(linear(h, block + "ffn_gate")) * linear(h, block + "ffn_up")
        x = x + linear(gated, block + "ffn_down")
    return linear(norm(x, "output_norm"), "output")


if __name__ == "__main__":
    model, prompt = gguf.GGUFReader(sys.argv[1]), [int(word) for word in sys.argv[3:]]
    np.save(
        sys.argv[2],
        torch.stack([logits(model, prompt, coarse) for coarse in (False, True)]).float().numpy(),
    )
