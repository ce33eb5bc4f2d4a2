"""kiln through its Python package. peer.go describes the protocol.

Usage: binding.py matmul RAW_FLOAT32 | binding.py umap DATA.npy
"""

import os
import sys

import numpy as np
from turns import take_turns

import kiln


def main(case: str, path: str) -> None:
    """Take turns at one case, and print its result."""
    threads = int(os.environ["OMP_NUM_THREADS"])
    session = kiln.Session("cpu", threads=threads)
    x = np.load(path) if case == "umap" else np.fromfile(path, np.float32).reshape(1024, -1)

    def work() -> np.ndarray:
        if case == "umap":
            return np.asarray(kiln.UMAP(random_state=0, n_jobs=threads).fit_transform(x))
        return kiln.matmul(x, x, session=session)

    result = work()
    take_turns(f"kiln {kiln.version()} in Python", work)
    sys.stdout.buffer.write(result.tobytes())


if __name__ == "__main__":
    os.environ["KILN_BACKEND"] = "cpu"
    main(*sys.argv[1:])
