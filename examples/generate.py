"""Answers one prompt through ctypes: python3 generate.py MODEL PROMPT

WEIR_LIBRARY names the shared library, if it is not where the system looks.
"""

import ctypes
import os
import sys
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from typing import Any

SONAME = "libweir.0.dylib" if sys.platform == "darwin" else "libweir.so.0"
EVENT_CONTENT = 1


class Error(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", ctypes.c_char * 1020))


class Event(ctypes.Structure):
    _fields_ = (
        ("type", c_uint32),
        ("call_index", c_uint32),
        ("call_id", c_char_p),
        ("text", c_void_p),
        ("length", c_size_t),
    )


weir = ctypes.CDLL(os.environ.get("WEIR_LIBRARY", SONAME))


def call(function: Any, *args: object) -> None:
    error = Error()
    if function(*args, byref(error)):
        raise RuntimeError(error.message.decode(errors="replace"))


def answer(path: bytes, text: bytes) -> Iterator[str]:
    chat, event = c_void_p(), POINTER(Event)()
    call(weir.weir_conversation_open, path, None, byref(chat))
    try:
        call(weir.weir_conversation_send, chat, text, None)
        while True:
            call(weir.weir_conversation_next, chat, byref(event))
            if not event:
                return
            if event[0].type == EVENT_CONTENT:
                yield ctypes.string_at(event[0].text, event[0].length).decode()
    finally:
        weir.weir_conversation_close(chat)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: generate.py MODEL PROMPT")
    try:
        for piece in answer(os.fsencode(sys.argv[1]), os.fsencode(sys.argv[2])):
            print(piece, end="", flush=True)
    except RuntimeError as error:
        sys.exit(str(error))
    print()
