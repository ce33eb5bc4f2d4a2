"""Export the weights of a PyTorch checkpoint to safetensors, for sparse.ConvertFile.

It needs PyTorch and safetensors, but not the engine that trained the model.
Layouts stay as they are. The checkpoint is read with weights_only, so it runs no code.
"""

import argparse
import pickle
import re
import sys
from collections.abc import Mapping, Sequence

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file

USUAL_KEYS = ("state_dict", "model_state_dict", "model_state", "model")


def find_weights(checkpoint: object, key: str | None) -> Mapping[str, torch.Tensor]:
    """Return the state_dict, which is the checkpoint or one of its entries."""
    if not isinstance(checkpoint, Mapping):
        raise ValueError(f"got a {type(checkpoint).__name__}, want a dictionary")
    places = [checkpoint.get(key)] if key else [*map(checkpoint.get, USUAL_KEYS), checkpoint]
    for place in places:
        if isinstance(place, Mapping) and place and all(map(torch.is_tensor, place.values())):
            return place
    raise ValueError(f"found no state_dict; name one of {list(checkpoint)} with --key")


def renamed(
    weights: Mapping[str, torch.Tensor], rules: Sequence[Sequence[str]]
) -> dict[str, torch.Tensor]:
    """Drop DataParallel's prefix, apply each rule, and give each tensor its own memory."""
    result: dict[str, torch.Tensor] = {}
    for old, value in weights.items():
        name = old.removeprefix("module.")
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        if name in result:
            raise ValueError(f"{old} is the second tensor to be named {name}")
        result[name] = value.detach().clone(memory_format=torch.contiguous_format)
    return result


def main() -> None:
    """Export the checkpoint that the arguments name."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="a file from torch.save")
    parser.add_argument("output", help="the safetensors file to write")
    parser.add_argument("--key", help="the checkpoint's entry that holds the state_dict")
    parser.add_argument(
        "--rename",
        nargs=2,
        action="append",
        default=[],
        metavar=("PATTERN", "REPLACEMENT"),
        help="a regular expression to replace in each name; may be repeated",
    )
    args = parser.parse_args()
    try:
        checkpoint = torch.load(args.checkpoint, map_location="cpu", weights_only=True)
        weights = renamed(find_weights(checkpoint, args.key), args.rename)
    except (OSError, EOFError, LookupError, RuntimeError, ValueError, pickle.PickleError) as error:
        sys.exit(f"{args.checkpoint}: cannot export it: {error!r}")
    except re.error as error:
        sys.exit(f"--rename: {error}")
    try:
        save_file(weights, args.output)
    except (OSError, SafetensorError) as error:
        sys.exit(f"{args.output}: {error}")
    print(f"wrote {len(weights)} tensors to {args.output}")


if __name__ == "__main__":
    main()
