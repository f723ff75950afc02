"""The structs of weir.h, under its names. One that can grow ends at the last field that is used."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_float,
    c_int,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
)
from typing import Any

Write = CFUNCTYPE(None, c_void_p, c_char_p)
Report = CFUNCTYPE(c_int, c_void_p, c_uint64, c_uint64)


def fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    """Each group is a type, and the names of consecutive fields that have it."""
    return [(name, kind) for kind, names in groups for name in names.split()]


class Sized(Structure):
    def __init__(self, **values: object) -> None:
        super().__init__(size=sizeof(self), **values)


class weir_error(Structure):
    _fields_ = fields((c_int, "status"), (c_char * 1020, "message"))


class weir_log(Structure):
    _fields_ = fields((Write, "write"), (c_void_p, "user"))


class weir_progress(Structure):
    _fields_ = fields((Report, "report"), (c_void_p, "user"))


class weir_options(Sized):
    _fields_ = fields(
        (c_uint32, "size n_threads"),
        (c_uint64, "budget_bytes cache_bytes"),
        (c_uint32, "context_size exact no_lookahead n_cpus"),
        (c_void_p, "cpus kernels"),
        (weir_log, "log"),
        (weir_progress, "progress"),
        (c_void_p, "mirrors"),
        (c_uint32, "n_mirrors active_experts"),
        (c_char_p, "usage_folder"),
        (c_uint32, "prompt_tokens trunk"),
    )


class weir_prefix_options(Sized):
    _fields_ = fields((c_uint32, "size interval"), (c_uint64, "memory_bytes"), (c_char_p, "folder"))


class weir_sampling(Sized):
    _fields_ = fields(
        (c_uint32, "size top_k"),
        (c_float, "temperature top_p min_p"),
        (c_uint32, "reserved"),
        (c_uint64, "seed"),
        (c_float, "presence_penalty frequency_penalty repetition_penalty"),
        (c_uint32, "n_biases"),
    )


class weir_chat_options(Sized):
    _fields_ = fields((c_uint32, "size effort"), (c_char_p, "date"))


class weir_conversation_options(Sized):
    _fields_ = fields(
        (c_uint32, "size effort"),
        (c_char_p, "system tools date"),
        (c_void_p, "model_options prefix_options prefixes"),
    )


class weir_turn_options(Sized):
    _fields_ = fields(
        (c_uint32, "size max_tokens"),
        (POINTER(weir_sampling), "sampling"),
        (c_char_p, "schema"),
        (POINTER(c_char_p), "stops"),
        (c_uint32, "n_stops has_think_budget think_budget has_logprobs n_top_logprobs"),
        (c_uint32, "no_speculation prompt_only reserved"),
        (weir_progress, "progress"),
        (c_char_p, "call_id_prefix"),
    )


class weir_event(Structure):
    _fields_ = fields(
        (c_uint32, "type call_index"),
        (c_char_p, "call_id"),
        (c_void_p, "text"),
        (c_size_t, "length"),
    )


class weir_reply_result(Structure):
    _fields_ = fields(
        (c_uint32, "size n_calls"),
        (c_char_p, "finish_reason stop content"),
        (c_size_t, "content_length"),
        (c_char_p, "reasoning"),
        (c_size_t, "reasoning_length"),
        (c_char_p, "message"),
    )


class weir_turn_result(Structure):
    _fields_ = fields(
        (c_uint32, "size is_thinking has_ended finish"),
        (POINTER(weir_reply_result), "reply"),
        (c_void_p, "calls"),
        (c_size_t, "n_calls"),
        (c_void_p, "ids"),
        (c_size_t, "n_ids n_prompt_ids n_sampled n_reused"),
    )


class weir_embedder_info(Sized):
    _fields_ = fields((c_uint32, "size n_dimensions max_tokens is_encoder has_pooling"))


class weir_embed_input(Sized):
    _fields_ = fields(
        (c_uint32, "size is_truncated"), (c_char_p, "text"), (c_size_t, "length n_tokens")
    )


class weir_embed_options(Sized):
    _fields_ = fields(
        (c_uint32, "size n_dimensions"), (c_char_p, "prompt_name"), (weir_progress, "progress")
    )
