"""Answers one prompt through ctypes: python3 generate.py MODEL PROMPT

WEIR_LIBRARY names the shared library, if it is not where the system looks. Each struct here stops
at the last field that is used: its `size` tells the library so, and the rest are defaults.
"""

import ctypes
import os
import sys
from contextlib import ExitStack
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p, sizeof
from typing import Any

SONAME = "libweir.0.dylib" if sys.platform == "darwin" else "libweir.so.0"
EVENT_CONTENT = 1


class Error(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", ctypes.c_char * 1020))


class Message(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("n_images", c_uint32),
        ("role", c_char_p),
        ("content", c_char_p),
    )


class Event(ctypes.Structure):
    _fields_ = (
        ("type", c_uint32),
        ("call_index", c_uint32),
        ("call_id", c_char_p),
        ("text", c_void_p),
        ("length", c_size_t),
    )


OnEvent = CFUNCTYPE(None, c_void_p, POINTER(Event))
OnToken = CFUNCTYPE(c_int, c_void_p, ctypes.c_int32)


class ReplyOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("n_stops", c_uint32),
        ("stops", c_void_p),
        ("call_id_prefix", c_char_p),
        ("on_event", OnEvent),
    )


class GenerateOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("max_tokens", c_uint32),
        ("sampling", c_void_p),
        ("stop_ids", c_void_p),
        ("n_stop_ids", c_size_t),
        ("on_token", OnToken),
    )


weir = ctypes.CDLL(os.environ.get("WEIR_LIBRARY", SONAME))
weir.weir_prompt_ids.restype = weir.weir_tokenizer_stop_ids.restype = c_void_p


def call(function: Any, *args: object) -> None:
    error = Error()
    if function(*args, byref(error)):
        raise RuntimeError(error.message.decode(errors="replace"))


def show(_: object, event: Any) -> None:
    if event[0].type == EVENT_CONTENT:
        print(ctypes.string_at(event[0].text, event[0].length).decode(), end="", flush=True)


def answer(path: bytes, text: bytes, owned: ExitStack) -> None:
    def make(new: Any, free: Any, *args: object) -> c_void_p:
        handle = c_void_p()
        call(new, *args, byref(handle))
        owned.callback(free, handle)
        return handle

    question = Message(sizeof(Message), role=b"user", content=text)
    reading = ReplyOptions(sizeof(ReplyOptions), on_event=OnEvent(show))
    tokenizer = make(weir.weir_tokenizer_open, weir.weir_tokenizer_close, path)
    conversation = (byref(question), c_size_t(1), None)
    prompt = make(weir.weir_prompt_from_messages, weir.weir_prompt_free, tokenizer, *conversation)
    reply = make(weir.weir_reply_new, weir.weir_reply_free, tokenizer, prompt, byref(reading))
    model = make(weir.weir_model_open, weir.weir_model_close, path, None)
    context = make(weir.weir_context_new, weir.weir_context_free, model)

    n_ids, n_stop_ids, finish = c_size_t(), c_size_t(), c_int()
    ids = c_void_p(weir.weir_prompt_ids(prompt, byref(n_ids)))
    options = GenerateOptions(sizeof(GenerateOptions))
    options.stop_ids = weir.weir_tokenizer_stop_ids(tokenizer, byref(n_stop_ids))
    options.n_stop_ids = n_stop_ids
    options.on_token = OnToken(lambda _, token: weir.weir_reply_push(reply, token, None))
    call(weir.weir_generate, context, ids, n_ids, byref(options), byref(finish))
    call(weir.weir_reply_finish, reply, finish, None)
    print()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: generate.py MODEL PROMPT")
    with ExitStack() as stack:
        try:
            answer(os.fsencode(sys.argv[1]), os.fsencode(sys.argv[2]), stack)
        except RuntimeError as error:
            sys.exit(str(error))
