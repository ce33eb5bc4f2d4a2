"""Sessions, and calls that Ctrl-C can stop."""

import contextlib
import ctypes
import functools
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from kiln._handles import Handle, create, read_json
from kiln._library import call


class Session:
    """Runs work on one back end. It may be shared by threads, and ends when nothing uses it.

    backend is "cpu", "cuda", "metal", "webgpu" or "auto"; by default $KILN_BACKEND, or else "auto".
    memory_limit is in bytes. In a strict session, a round trip through the host is an error.
    """

    def __init__(
        self,
        backend: str | None = None,
        *,
        device: int | None = None,
        threads: int | None = None,
        memory_limit: int | None = None,
        strict: bool = False,
    ) -> None:
        options = {"backend": backend, "device": device, "threads": threads}
        options |= {"memory_limit": memory_limit, "strict": strict}
        self._handle = create("session", "session_create", options)

    def describe(self) -> dict[str, Any]:
        """Return the back end, device, threads, memory in use and count of host round trips."""
        return dict(read_json("session_describe", self._handle))

    def set_backend(self, name: str) -> None:
        """Move to another back end. Tensors stay valid, and move when next used."""
        call("session_set_backend", self._handle, name)

    def sync(self) -> None:
        """Wait for the work that is queued on a GPU."""
        self._call("session_sync")

    def __repr__(self) -> str:
        return "<kiln.Session on {backend}: {device}>".format(**self.describe())

    def _call(self, name: str, *arguments: object, brief: bool = False) -> None:
        """Call a function that takes a session first.

        Python runs signal handlers only in the main thread, and not during a C call. So that
        thread hands over work that is not brief, waits, and cancels the work if a handler raises.
        """
        if brief or threading.current_thread() is not threading.main_thread():
            return call(name, self._handle, *arguments)
        derived = create("session", "session_derive", self._handle, needs=(self,))
        work = None
        try:
            work = _hand_over(name, derived, *arguments)
            _wait(work)
        except BaseException:
            call("session_cancel", derived)
            if work:  # it may still write to the caller's arrays; a second Ctrl-C stops waiting
                _wait(work)
            raise
        return work.result()

    def _create(
        self, kind: str, name: str, *arguments: object, needs: object = None, brief: bool = False
    ) -> Handle:
        """Call a function that takes a session first, and gives a handle last."""
        handle = Handle(kind, self, needs)
        self._call(name, *arguments, handle.out, brief=brief)
        return handle


@functools.cache
def _worker() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "kiln")


def _hand_over(name: str, *arguments: object) -> Future[None]:
    try:
        return _worker().submit(call, name, *arguments)
    except RuntimeError:  # the interpreter is exiting, and starts no more work on threads
        done: Future[None] = Future()
        call(name, *arguments)
        done.set_result(None)
        return done


def _wait(work: Future[None]) -> None:
    """Wait in short spells, since a signal that another thread receives does not end a wait."""
    while not work.done():
        with contextlib.suppress(TimeoutError):
            work.exception(0.05)


_default: Session | None = None
_default_lock = threading.Lock()


def default_session() -> Session:
    """Return the session that functions use unless they are given one."""
    global _default
    if _default is None:
        with _default_lock:
            _default = _default or Session()
    return _default


def backends() -> list[dict[str, Any]]:
    """List each back end's name, whether it is available or the reason why not, and its devices."""
    return list(read_json("backend_list"))


def version() -> str:
    """Return the version of the C library."""
    text = ctypes.c_char_p()
    call("version", ctypes.byref(text))
    return (text.value or b"").decode()
