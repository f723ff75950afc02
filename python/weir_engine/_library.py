"""Loads the library, and calls it."""

import contextlib
import logging
import os
import sys
import threading
import weakref
from concurrent.futures import Future, ThreadPoolExecutor, wait
from ctypes import CDLL, POINTER, byref, c_char_p, c_void_p
from pathlib import Path

from ._structs import Report, Write, weir_error, weir_log, weir_progress, weir_turn_result

NAME = "libweir.dylib" if sys.platform == "darwin" else "libweir.so"
lib = CDLL(os.environ.get("WEIR_LIBRARY") or str(Path(__file__).with_name(NAME)))
lib.weir_version.restype = lib.weir_status_name.restype = c_char_p
lib.weir_conversation_result.restype = POINTER(weir_turn_result)

logger = logging.getLogger("weir_engine")
LOG = weir_log(Write(lambda _, notice: logger.info("%s", notice.decode(errors="replace"))))


class WeirError(Exception):
    """The message names the cause and the remedy. `status` is such as "WEIR_E_BUDGET"."""

    def __init__(self, message: str, status: str = "WEIR_E_ARGUMENT") -> None:
        super().__init__(message)
        self.status = status


def version() -> str:
    return str(lib.weir_version().decode())


def call(function: str, *args: object) -> None:
    error = weir_error()
    if status := getattr(lib, function)(*args, byref(error)):
        raise WeirError(
            error.message.decode(errors="replace"), lib.weir_status_name(status).decode()
        )


def count(name: str, value: int | None, bits: int = 32) -> int:
    """To the library 0 means the default, and ctypes would let a large number wrap round."""
    if value is not None and not 0 < value < 1 << bits:
        raise ValueError(f"{name} must be above 0 and below 2**{bits}, not {value}")
    return value or 0


def _release(function: str, pointer: c_void_p, _borrowed: tuple[object, ...]) -> None:
    getattr(lib, function)(pointer)


class Handle:
    """An object of the library's. What it borrows stays alive until it has been freed."""

    def __init__(self, release: str, *borrowed: object) -> None:
        self._as_parameter_ = self.pointer = c_void_p()
        self.release = weakref.finalize(self, _release, release, self.pointer, borrowed)


class Worker(contextlib.AbstractContextManager["Worker"]):
    """Makes long calls on a thread of its own, so that Ctrl-C reaches the caller and cancels them.
    Give each call `progress`."""

    def __init__(self) -> None:
        cancelled = self._cancelled = threading.Event()
        self._thread = ThreadPoolExecutor(1, "weir")
        self._last: Future[None] | None = None
        self.progress = weir_progress(Report(lambda *_: cancelled.is_set()))

    def call(self, function: str, *args: object) -> None:
        self._last = self._thread.submit(call, function, *args)
        self._last.result()

    def __exit__(self, *_: object) -> None:
        self._cancelled.set()
        while self._last and not self._last.done():  # its objects are about to be freed
            with contextlib.suppress(KeyboardInterrupt):
                wait([self._last])
        self._thread.shutdown(wait=False)
