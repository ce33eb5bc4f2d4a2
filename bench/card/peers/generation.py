"""Greedy generation by transformers' Qwen 2. The result is a few tokens after each prompt."""

from collections.abc import Callable
from typing import Any

import torch
from tokenizers import Tokenizer
from transformers import Qwen2ForCausalLM
from work import Inputs, Work, captured


def load(inputs: Inputs) -> Any:  # noqa: ANN401 (transformers has no types here)
    """Return the model on the device."""
    torch.set_grad_enabled(False)
    return Qwen2ForCausalLM.from_pretrained("model", dtype=torch.bfloat16).to(inputs.device).eval()


def prompts_of(inputs: Inputs) -> torch.Tensor:
    """Return the tokens of the prompts, which have one length."""
    encodings = Tokenizer.from_file("model/tokenizer.json").encode_batch(inputs.lines("texts"))
    return torch.tensor([encoding.ids for encoding in encodings], device=inputs.device)


def work(inputs: Inputs, extend: Callable[[torch.Tensor, int], torch.Tensor]) -> Work:
    """Take a function that gives so many tokens after a prompt."""
    prompts, (timed, checked) = prompts_of(inputs), inputs.one("counts").tolist()
    return Work(
        lambda _: extend(prompts[0], timed).cpu(),
        lambda: torch.stack([extend(prompt, checked) for prompt in prompts]).int(),
    )


def generate(inputs: Inputs) -> Work:
    """Call generate. cuDNN's attention is left out, since it compiles for each new length."""
    torch.backends.cuda.enable_cudnn_sdp(False)
    model = load(inputs)

    def extend(prompt: torch.Tensor, n: int) -> torch.Tensor:
        options = {"attention_mask": torch.ones_like(prompt[None]), "do_sample": False}
        return model.generate(prompt[None], max_new_tokens=n, **options)[0, len(prompt) :]

    return work(inputs, extend)


class Decoder:
    """The model's layers over a cache of fixed size. No step waits for its token."""

    def __init__(self, inputs: Inputs, length: int) -> None:
        self.model = load(inputs)
        config, device = self.model.config, inputs.device
        heads, dim = config.num_key_value_heads, config.hidden_size // config.num_attention_heads
        shape = config.num_hidden_layers, 2, 1, heads, length, dim
        self.cache = torch.zeros(shape, dtype=torch.bfloat16, device=device)
        self.tokens = torch.zeros(length, dtype=torch.int64, device=device)
        self.places = self.at = torch.arange(length, device=device)
        self.angles = self.model.model.rotary_emb(self.cache, self.places[None])

    def update(self, *given: Any, **_: object) -> tuple[torch.Tensor, ...]:  # noqa: ANN401
        """Take a layer's keys, values and number, as transformers' caches do."""
        return tuple(self.cache[given[2], i].index_copy_(2, self.at, given[i]) for i in (0, 1))

    def step(self, at: torch.Tensor) -> None:
        """Read the tokens at some places, and write the next."""
        self.at, body = at, self.model.model
        x, mask = body.embed_tokens(self.tokens[at][None]), self.places <= at[:, None]
        angles = tuple(part[:, at] for part in self.angles)
        for layer in body.layers:
            x = layer(
                x, attention_mask=mask[None, None], position_embeddings=angles, past_key_values=self
            )
        best = self.model.lm_head(body.norm(x[:, -1])).argmax(-1)
        self.tokens.index_copy_(0, at[-1:] + 1, best)


def graph(inputs: Inputs) -> Work:
    """Replay a CUDA graph for the prompt, and one for each token."""
    length = prompts_of(inputs).shape[1]
    decoder = Decoder(inputs, length + max(inputs.one("counts").tolist()) + 8)
    last = torch.tensor([length - 1], device=inputs.device)
    prefill = captured(inputs.device, lambda: decoder.step(decoder.places[:length]))
    decode = captured(inputs.device, lambda: decoder.step(last.add_(1)))

    def extend(prompt: torch.Tensor, n: int) -> torch.Tensor:
        decoder.tokens[:length] = prompt
        last.fill_(length - 1)
        prefill()
        for _ in range(n - 1):
            decode()
        return decoder.tokens[length : length + n].clone()

    return work(inputs, extend)
