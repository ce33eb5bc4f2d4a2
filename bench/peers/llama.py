"""llama.cpp's greedy tokens. peer.go describes the protocol.

Usage: llama.py PACKAGES MODEL.gguf FILE_OF_PROMPT TOKENS plain|flash

PACKAGES holds llama-cpp-python, which was compiled here. The result is the tokens as int32.
"""

import os
import sys
from pathlib import Path

import numpy as np
from turns import take_turns


def main(packages: str, path: str, prompt_path: str, count: str, attention: str) -> None:
    """Take turns at one case, and print its result."""
    sys.path.insert(0, packages)
    import llama_cpp

    threads, prompt = int(os.environ["OMP_NUM_THREADS"]), Path(prompt_path).read_bytes()
    settings = {
        "n_threads": threads,
        "n_threads_batch": threads,
        "flash_attn": attention == "flash",
    }
    model = llama_cpp.Llama(path, n_ctx=1024, verbose=False, **settings)

    def generate() -> list[int]:
        model.reset()
        added: list[int] = []
        tokens = model.tokenize(prompt, add_bos=False)
        for _ in range(int(count)):
            model.eval(tokens)
            logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
            tokens = [int(np.ctypeslib.as_array(logits, (model.n_vocab(),)).argmax())]
            added += tokens
        return added

    result = np.array(generate(), np.int32)
    take_turns(f"llama.cpp (llama-cpp-python {llama_cpp.__version__}, {attention})", generate)
    sys.stdout.buffer.write(result.tobytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
