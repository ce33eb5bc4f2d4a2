"""What kiln must not do to the process that hosts it."""

import subprocess
import sys
import textwrap

import pytest


def run(code):
    command = [sys.executable, "-c", "import os, numpy as np, kiln\n" + textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    assert "Exception ignored" not in done.stderr
    return done.stdout.split()


# Each would run for far longer than the timeout. The other thread can only send the signal if
# the GIL is free.
@pytest.mark.parametrize(
    "work",
    [
        "kiln.umap.UMAP(n_epochs=1_000_000).fit(x[:, :8])",
        "kiln.knn.search(x, np.tile(x, (10, 1)), 5, metric='minkowski:2.5')",
    ],
)
@pytest.mark.parametrize(
    "send", ["os.kill(os.getpid(), signal.SIGINT)", "signal.raise_signal(signal.SIGINT)"]
)
def test_ctrl_c(work, send):
    assert run(f"""
        import signal, threading, kiln.umap
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = np.random.default_rng(0).random((10_000, 100), np.float32)
        kiln.umap.UMAP(n_epochs=1).fit(x[:100])
        try:
            threading.Timer(1, lambda: {send}).start()
            {work}
        except KeyboardInterrupt:
            print("stopped", kiln.matmul(x, x[:100]).shape[1])
    """) == ["stopped", "100"]


def test_fork_after_use_is_an_error():
    assert run("""
        x = np.ones((200, 200), np.float32)
        held = kiln.matmul(x, x)
        if os.fork() == 0:
            del held
            try:
                kiln.matmul(x, x)
            except kiln.errors.ForkError as error:
                print("spawn" in str(error), flush=True)
            raise SystemExit
        print(os.wait()[1], kiln.matmul(x, x)[0, 0])
    """) == ["True", "0", "200.0"]


def test_fork_before_use_works():
    assert run("""
        if os.fork() == 0:
            print(kiln.run("relu", np.ones(1, np.float32))[0], flush=True)
            raise SystemExit
        print(os.wait()[1])
    """) == ["1.0", "0"]


def test_use_at_exit():
    assert run("""
        import atexit
        x = np.ones((200, 200), np.float32)
        atexit.register(lambda: print(kiln.matmul(x, x)[0, 0]))
    """) == ["200.0"]
