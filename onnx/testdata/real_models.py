"""Fetches or exports real models, and records ONNX Runtime's outputs for them.

Usage: real_models.py DIRECTORY NAME [INPUTS BATCH]

Each model gets a folder laid out as ONNX's own tests are: model.onnx, and three data sets, the shortest first.
The folder INPUTS gets a .npy file for each input of a batch.
"""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import onnx

Feed = dict[str, Any]
rng = np.random.default_rng(1)


def floats(*shape: int) -> Any:
    return rng.standard_normal(shape, dtype=np.float32)


def sentences(batch: int, tokens: int = 128) -> Feed:
    ids = rng.integers(1000, 20000, (batch, tokens))
    mask = np.arange(tokens) < rng.integers(tokens * 3 // 4, tokens + 1, (batch, 1))
    return {
        "input_ids": ids * mask,
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": np.zeros_like(ids),
    }


def phonemes(batch: int, count: int = 50) -> Feed:
    ids, noise_and_length = rng.integers(1, 60, (batch, count)), np.array([0, 1, 0], np.float32)
    return {"input": ids, "input_lengths": np.full(batch, count), "scales": noise_and_length}


def images(batch: int) -> Feed:
    return {"pixel_values": floats(batch, 3, 224, 224)}


def speech(batch: int) -> Feed:
    return {"input_features": floats(batch, 80, 3000)}


def transcripts(batch: int) -> Feed:
    return {
        "input_ids": rng.integers(0, 50000, (batch, 24)),
        "encoder_hidden_states": floats(batch, 1500, 384),
    }


def published(repository: str, file: str) -> Callable[[Path, Feed], object]:
    return lambda path, _: shutil.copyfile(hf_hub_download(repository, file), path)


def exported(
    repository: str, kind: str, forward: Callable[..., Any], opset: int
) -> Callable[[Path, Feed], object]:
    def export(path: Path, feed: Feed) -> None:
        import torch
        import transformers

        class Wrapper(torch.nn.Module):  # type: ignore[misc]
            def __init__(self) -> None:
                super().__init__()
                self.model = getattr(transformers, kind).from_pretrained(
                    repository, attn_implementation="eager"
                )

            def forward(self, *inputs: Any) -> Any:
                return forward(self.model, *inputs)

        axes = {
            name: {0: "batch", 1: "tokens"} if name == "input_ids" else {0: "batch"}
            for name in feed
        }
        inputs = tuple(torch.from_numpy(x) for x in feed.values())
        names = {"input_names": list(feed), "output_names": ["output"]}
        torch.onnx.export(
            Wrapper().eval(),
            inputs,
            path,
            dynamic_axes=axes,
            opset_version=opset,
            dynamo=False,
            **names,
        )

    return export


def classify(model: Any, pixels: Any) -> Any:
    return model(pixels).logits


def encode(model: Any, features: Any) -> Any:
    return model.model.encoder(features).last_hidden_state


def decode(model: Any, ids: Any, states: Any) -> Any:
    causal = states.new_full((ids.shape[1], ids.shape[1]), -3e38).triu(1)[None, None]
    decoded = model.model.decoder(
        ids, attention_mask=causal, encoder_hidden_states=states, use_cache=False
    )
    return model.proj_out(decoded.last_hidden_state)


WHISPER = "openai/whisper-tiny", "WhisperForConditionalGeneration"
MODELS: dict[str, tuple[Callable[[Path, Feed], object], Callable[..., Feed]]] = {
    "minilm": (published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), sentences),
    "minilm-int8": (published("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), sentences),
    "piper": (
        published("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        phonemes,
    ),
    "resnet50": (
        exported("microsoft/resnet-50", "ResNetForImageClassification", classify, 13),
        images,
    ),
    "vit": (
        exported("google/vit-base-patch16-224", "ViTForImageClassification", classify, 17),
        images,
    ),
    "whisper-encoder": (exported(*WHISPER, encode, 14), speech),
    "whisper-decoder": (exported(*WHISPER, decode, 17), transcripts),
}


def open_session(model: Path | bytes) -> Any:
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


def cut_at_quantisers(path: Path, feeds: list[Feed]) -> None:
    """Make what each quantiser reads an output, and feed it ONNX Runtime's value of that."""
    model = onnx.load(path)
    quantisers = [n for n in model.graph.node if n.op_type == "DynamicQuantizeLinear"]
    names = [n.input[0] for n in quantisers]
    declare = partial(onnx.helper.make_tensor_value_info, elem_type=1, shape=None)
    model.graph.output.extend(map(declare, names))
    whole = open_session(model.SerializeToString())
    for feed in feeds:
        feed |= {"given " + name: x for name, x in zip(names, whole.run(names, feed), strict=True)}
    for node in quantisers:
        node.input[0] = "given " + node.input[0]
        model.graph.input.append(declare(node.input[0]))
    onnx.save(model, path)


def record(folder: Path, name: str) -> None:
    write_model, make_feed = MODELS[name.removesuffix("-cut")]
    folder.mkdir(parents=True)
    write_model(folder / "model.onnx", make_feed(2))
    short = make_feed(1, 3) if make_feed in (sentences, phonemes) else make_feed(1)
    feeds = [short, make_feed(1), make_feed(2)]
    if name.endswith("-cut"):
        cut_at_quantisers(folder / "model.onnx", feeds)
    session = open_session(folder / "model.onnx")
    for number, feed in enumerate(feeds):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, arrays in (
            ("input", [feed[x.name] for x in session.get_inputs()]),
            ("output", session.run(None, feed)),
        ):
            for i, array in enumerate(arrays):
                onnx.save_tensor(onnx.numpy_helper.from_array(array), data / f"{kind}_{i}.pb")


def main(directory: str, name: str, inputs: str = "", batch: str = "1") -> None:
    folder, unfinished = Path(directory, name), Path(directory, name + ".partial")
    if not folder.exists():
        shutil.rmtree(unfinished, ignore_errors=True)
        record(unfinished, name)
        unfinished.rename(folder)
    if inputs:
        rng.bit_generator.state = np.random.default_rng(1).bit_generator.state  # recorded or not
        for key, array in MODELS[name][1](int(batch)).items():
            np.save(Path(inputs, key + ".npy"), array)


if __name__ == "__main__":
    main(*sys.argv[1:])
