"""What tokenizers, transformers and sentence-transformers give.

Usage: language_models.py published OUT.json | language_models.py generated FOLDER

`published` writes expected.json, for models on the hub. `generated` saves a small random model of
each architecture and a tokenizer of each kind into FOLDER, with an expected.json for them.
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from huggingface_hub import hf_hub_download
from sentence_transformers import CrossEncoder, SentenceTransformer
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

AWKWARD = [
    "",
    " ",
    "Hello, world! It's 12,345.67 o'clock, isn't it?",
    "  two  spaces,\ta tab\n\nand lines \r\n",
    "Größe, café, cafe\u0301, İstanbul, ΟΔΥΣΣΕΥΣ, ﬁne ① ½",
    "北京は東京より大きい。서울 ｶﾀｶﾅ",
    "مرحبا بالعالم שלום नमस्ते दुनिया สวัสดี Привет",
    "👩\u200d👩\u200d👧 🇯🇵 👍🏽 ❤\ufe0f \U0001d518\U0001d52b\U0001d526",
    "no\u00a0break\u2003wide\u200bzero\u00adsoft\x00nul\x1b\u0085\ufffd\ue000",
    "a [MASK] b <mask> c<s>d</s> <|endoftext|><|im_end|> [SEP]<pad>",
    "x" * 120 + " def f(x):\n    return x**2  # ▁mark",
]
SENTENCES = [
    "The kiln fires pots at a thousand degrees.",
    "",
    " Berlin has 3.7 million inhabitants <pad> ",
    "Rain fell on the hills, and the river rose. " * 40,
]
QUERY = "How many people live in Berlin?"
CHAT = [{"role": "user", "content": "Why is the sky blue?"}]
Expected = dict[str, Any]


def tokens(tokenizer: Tokenizer, texts: list[str]) -> Expected:
    """Return the texts' tokens, and what those decode to."""
    tokenizer.no_padding()
    tokenizer.no_truncation()
    ids = [tokenizer.encode(text).ids for text in texts]
    return {"tokens": [" ".join(map(str, x)) for x in ids], "decoded": tokenizer.decode_batch(ids)}


def vectors(model: str) -> list[float]:
    """Return the sentences' vectors."""
    return [round(x, 6) for x in SentenceTransformer(model).encode(SENTENCES).ravel().tolist()]


def scores(model: str) -> list[float]:
    """Return the sentences' scores."""
    return list(CrossEncoder(model).predict([(QUERY, text) for text in SENTENCES]).tolist())


def greedy(name: str) -> list[int]:
    """Return the tokens that a model adds to the chat, or without a template to the query."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = QUERY
    if tokenizer.chat_template:
        prompt = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, tokenize=False)
    ids = tokenizer(prompt, return_tensors="pt").input_ids
    added = model.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=24, do_sample=False
    )
    return list(added[0, ids.shape[1] :].tolist())


def published() -> Expected:
    """Run the models that the tests download."""
    embedder, reranker = (
        "sentence-transformers/all-MiniLM-L6-v2",
        "cross-encoder/ms-marco-MiniLM-L6-v2",
    )
    chatter = "HuggingFaceTB/SmolLM2-135M-Instruct"
    names = [embedder, chatter, "sentence-transformers/all-mpnet-base-v2", "distilbert/distilgpt2"]
    names += [
        "google-bert/bert-base-cased",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
    ]
    paths = {name: hf_hub_download(name, "tokenizer.json") for name in names}
    return {
        "texts": AWKWARD,
        "tokenizers": {name: tokens(Tokenizer.from_file(p), AWKWARD) for name, p in paths.items()},
        "vectors": {embedder: vectors(embedder)},
        "scores": {reranker: scores(reranker)},
        "greedy": {chatter: greedy(chatter)},
    }


def trained() -> dict[str, Tokenizer]:
    """Return tokenizers with the steps of Llama 2, Llama 3, Gemma and others."""
    fallback = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    words = r"(?i:'s|'t|'re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"  # noqa: E501
    bpe = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    n, p = normalizers, pre_tokenizers
    kinds = {
        "llama2": (
            models.BPE(**bpe),
            [n.Prepend("▁"), n.Replace(" ", "▁")],
            [],
            [*fallback, decoders.Strip(" ", 1, 0)],
        ),
        "mistral": (
            models.BPE(**bpe),
            [],
            [p.Metaspace(prepend_scheme="first", split=False)],
            fallback,
        ),
        "gemma": (
            models.BPE(**bpe),
            [n.Replace(" ", "▁")],
            [p.Split(" ", "merged_with_previous")],
            fallback,
        ),
        "llama3": (
            models.BPE(ignore_merges=True),
            [n.NFC()],
            [
                p.Split(Regex(words), "isolated"),
                p.ByteLevel(add_prefix_space=False, use_regex=False),
            ],
            [decoders.ByteLevel()],
        ),
        "unigram": (
            models.Unigram(),
            [n.NFKD(), n.StripAccents(), n.Lowercase(), n.Strip(), n.Replace(Regex(" {2,}"), " ")],
            [p.Punctuation("contiguous"), p.Digits(), p.Metaspace()],
            [decoders.Metaspace()],
        ),
    }
    result = {}
    for name, (model, normalizing, splitting, decoding) in kinds.items():
        t = result[name] = Tokenizer(model)
        t.normalizer, t.pre_tokenizer = n.Sequence(normalizing), p.Sequence(splitting)
        t.decoder = decoders.Sequence(decoding)
        special = ["<unk>", *(f"<0x{b:02X}>" for b in range(256))]
        trainer: Any = trainers.BpeTrainer(
            vocab_size=700, special_tokens=special, show_progress=False
        )
        if name == "unigram":
            trainer = trainers.UnigramTrainer(
                special_tokens=["<unk>"], unk_token="<unk>", show_progress=False
            )
        t.train_from_iterator(SENTENCES + AWKWARD[:5] + [__doc__] * 3, trainer)
        stored = json.loads(t.to_str()) | {"added_tokens": []}
        t = result[name] = Tokenizer.from_str(json.dumps(stored))
        t.add_special_tokens(["<s>", tokenizers.AddedToken("</s>", rstrip=True, special=True)])
        t.add_tokens([tokenizers.AddedToken("clock", single_word=True), "wor"])
    return result


def save(folder: Path, auto: Any, tokenizer: str, kind: str, **sizes: object) -> str:  # noqa: ANN401
    """Save a model whose weights, norms and biases are all far from their usual start."""
    t = transformers.AutoTokenizer.from_pretrained(tokenizer)
    t.model_max_length = 200
    common = {
        "vocab_size": len(t),
        "hidden_size": 64,
        "num_attention_heads": 4,
        "num_hidden_layers": 2,
    }
    model = auto.from_config(transformers.AutoConfig.for_model(kind, **(common | sizes)))
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight += torch.randn_like(weight) * (1 if "relative" in name else 0.15)
    model.save_pretrained(folder, max_shard_size="5MB")
    t.save_pretrained(folder)
    return str(folder)


def generated(root: Path) -> Expected:
    """Save and run every kind of model."""
    torch.manual_seed(0)
    pieces, rng = (
        [t[i : i + n] for t in AWKWARD for n in (1, 3, 7) for i in range(len(t))],
        random.Random(0),
    )
    texts = AWKWARD + ["".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(1000)]
    expected: Expected = {
        "texts": texts,
        "tokenizers": {},
        "vectors": {},
        "scores": {},
        "greedy": {},
    }
    for name, tokenizer in trained().items():
        (root / name).mkdir()
        tokenizer.save(str(root / name / "tokenizer.json"))
        expected["tokenizers"][str(root / name)] = tokens(tokenizer, texts)
    for name in (
        "FacebookAI/xlm-roberta-base",
        "FacebookAI/roberta-base",
        "google-bert/bert-base-uncased",
    ):
        expected["tokenizers"][name] = tokens(
            Tokenizer.from_file(hf_hub_download(name, "tokenizer.json")), texts
        )

    for kind, vocabulary in {
        "bert": "google-bert/bert-base-cased",
        "distilbert": "distilbert/distilbert-base-uncased",
        "roberta": "FacebookAI/roberta-base",
        "xlm-roberta": "FacebookAI/roberta-base",
        "mpnet": "sentence-transformers/all-mpnet-base-v2",
    }.items():
        sizes = {"hidden_dim" if kind == "distilbert" else "intermediate_size": 96, "num_labels": 1}
        auto = transformers.AutoModelForSequenceClassification
        folder = save(root / kind, auto, vocabulary, kind, **sizes)
        expected["vectors"][folder], expected["scores"][folder] = vectors(folder), scores(folder)

    llama3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    llama3["original_max_position_embeddings"] = 64
    grouped = {"intermediate_size": 96, "num_key_value_heads": 2, "head_dim": 32, "eos_token_id": 2}
    mixed = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
    kinds: dict[str, Expected] = {
        "gpt2": {"eos_token_id": 2},
        "llama": grouped | {"rope_scaling": llama3, "tie_word_embeddings": False},
        "mistral": grouped | {"sliding_window": 8},
        "qwen2": grouped | mixed | {"use_sliding_window": True},
        "qwen3": grouped | {"rope_scaling": {"rope_type": "linear", "factor": 4.0}},
        "gemma": grouped,
        "gemma3_text": grouped | mixed | {"query_pre_attn_scalar": 24},
        # These two have only what a GGUF file can say.
        "qwen2-plain": grouped | {"head_dim": 16},
        "gemma3_text-plain": grouped
        | {"query_pre_attn_scalar": 32, "num_hidden_layers": 6, "sliding_window": 8},
    }
    for name, options in kinds.items():
        kind = name.removesuffix("-plain")
        vocabulary = (
            "distilbert/distilgpt2" if kind == "gpt2" else "HuggingFaceTB/SmolLM2-135M-Instruct"
        )
        folder = save(
            root / f"{name}-decoder", transformers.AutoModelForCausalLM, vocabulary, kind, **options
        )
        expected["greedy"][folder] = greedy(folder)
    return expected


if __name__ == "__main__":
    target = Path(sys.argv[2])
    results = published() if sys.argv[1] == "published" else generated(target)
    results |= {"sentences": SENTENCES, "query": QUERY, "chat": CHAT}
    path = target if sys.argv[1] == "published" else target / "expected.json"
    path.write_text(json.dumps(results, ensure_ascii=False) + "\n")
