"""transformers' BERT, batched as sentence-transformers does it: by length, with padding."""

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import BertModel
from work import Inputs, Work, fastest


def mean_pooled(inputs: Inputs) -> Work:
    """Go from strings to vectors on the host, with the fastest size of batch."""
    texts, device = inputs.lines("texts"), inputs.device
    tokenizer = Tokenizer.from_file("model/tokenizer.json")
    model = BertModel.from_pretrained("model", add_pooling_layer=False).to(device).eval()

    def embed(size: int) -> torch.Tensor:
        tokens = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        order, means = sorted(range(len(texts)), key=lambda i: -len(tokens[i])), []
        for first in range(0, len(order), size):
            batch = [tokens[i] for i in order[first : first + size]]
            padded = np.full((len(batch), len(batch[0])), -1)
            for row, ids in zip(padded, batch, strict=True):
                row[: len(ids)] = ids
            given = torch.from_numpy(padded).to(device, non_blocking=True)
            mask = given >= 0
            with torch.inference_mode():
                x = model(input_ids=given.clamp(0), attention_mask=mask).last_hidden_state
            means.append((x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))
        return torch.cat(means).cpu()[np.argsort(order)]

    def work(size: int) -> Work:
        return Work(lambda _: embed(size))

    return fastest(device, [work(size) for size in (64, 128, 256, 512)])
