"""An open model."""

import contextlib
import datetime
import json
import os
import re
import secrets
import warnings
from collections.abc import Generator, Iterable, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_float, c_size_t, pointer, string_at
from pathlib import Path
from typing import Any, Literal, Protocol, overload

from . import _structs as c
from ._library import LOG, Handle, WeirError, Worker, call, count, lib
from ._reply import Event, Message, Outcome, Reply, Usage, calls_in
from ._tools import Tool, declare, result_text

EFFORTS = {None: 0, "off": 1, "low": 2, "high": 3, "max": 4, "medium": 5}
TRUNKS = {None: 0, 4: 4, 8: 8, "exact": 100}
EVENT_KINDS: Any = ("reasoning", "content", "call", "arguments")


class HasSchema(Protocol):
    """Such as a class of Pydantic's."""

    def model_json_schema(self) -> dict[str, Any]: ...


def size(name: str, value: int | str | None) -> int:
    if isinstance(value, str):
        if not (parts := re.fullmatch(r"(\d+\.?\d*) ?([KMGT])(I?B)?", value.strip().upper())):
            raise ValueError(f"{name} must be bytes, or such as '8G' or '800M', not {value!r}")
        value = int(float(parts[1]) * 1024 ** " KMGT".index(parts[2]))
    return count(name, value, 64)


def choice(name: str, value: object, choices: Mapping[Any, int]) -> int:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}")
    return choices[value]


def c_string(text: str | os.PathLike[str]) -> bytes:
    if b"\0" in (data := os.fsencode(text)):
        raise ValueError(f"{text!r} holds a NUL")
    return data


def as_json(value: object) -> bytes:
    """In ASCII, so that half of a surrogate pair, as broken files give, is no error."""
    return json.dumps(value, allow_nan=False).encode()


class Writer:
    """A model that writes text. A reply holds this, and so outlives a Model that is closed."""

    def __init__(
        self, path: bytes, options: c.weir_options, folder: bytes | None, worker: Worker
    ) -> None:
        self.tokenizer = Handle("weir_tokenizer_close")
        call("weir_tokenizer_open", path, byref(self.tokenizer.pointer))
        self.model = Handle("weir_model_close")
        worker.call("weir_model_open", path, byref(options), byref(self.model.pointer))
        self.prefixes = Handle("weir_prefixes_free", self.model)
        settings = c.weir_prefix_options(folder=folder)
        call("weir_prefixes_new", self.model, byref(settings), byref(self.prefixes.pointer))

    def write(
        self,
        body: Mapping[str, Any],
        chat: c.weir_chat_options,
        turn: c.weir_turn_options,
        outcome: Outcome,
    ) -> Generator[Event, None, None]:
        """Adds one message of the assistant's to `outcome`."""
        text = as_json({**body, "messages": outcome.messages})
        prompt = Handle("weir_prompt_free", self)
        talk = Handle("weir_conversation_close", self)
        parts = c.weir_conversation_options(prefixes=self.prefixes.pointer)
        event = POINTER(c.weir_event)()
        with contextlib.ExitStack() as stack:
            stack.callback(prompt.release)
            stack.callback(talk.release)
            worker = stack.enter_context(Worker())
            turn.progress = worker.progress
            turn.call_id_prefix = f"call_{secrets.token_hex(8)}_".encode()
            call(
                "weir_prompt_from_json",
                self.tokenizer,
                text,
                c_size_t(len(text)),
                byref(chat),
                byref(prompt.pointer),
            )
            call(
                "weir_conversation_new",
                self.model,
                self.tokenizer,
                byref(parts),
                byref(talk.pointer),
            )
            call("weir_conversation_start", talk, prompt, byref(turn))
            while True:
                try:
                    worker.call("weir_conversation_next", talk, byref(event))
                except WeirError as error:  # a full context ends a reply, as its length would
                    has_begun = lib.weir_conversation_result(talk)[0].n_sampled
                    if error.status != "WEIR_E_CONTEXT_FULL" or not has_begun:
                        raise
                    call("weir_conversation_stop", talk)
                    continue
                if not event:
                    break
                if event[0].type < len(EVENT_KINDS):
                    piece = string_at(event[0].text, event[0].length).decode()
                    yield Event(EVENT_KINDS[event[0].type], piece)
            result, before = lib.weir_conversation_result(talk)[0], outcome.usage
            outcome.messages.append(json.loads(result.reply[0].message))
            outcome.finish_reason = result.reply[0].finish_reason.decode()
            outcome.usage = Usage(
                before.prompt_tokens + result.n_prompt_ids,
                before.cached_tokens + result.n_reused,
                before.completion_tokens + result.n_sampled,
            )


class Model:
    """A container, a published checkpoint, a GGUF file or a sentence-transformers folder.

    Threads may share it, and their replies then share each read of the weights.
    `budget` bounds the whole process's memory, beside Python's own; `cache` is the experts' part.
    `context` is in tokens. `trunk` is the bits to which a checkpoint is rounded as it loads.
    In `prefix_dir`, what has been computed of prompts outlives the process.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        budget: int | str | None = None,
        cache: int | str | None = None,
        context: int | None = None,
        threads: int | None = None,
        trunk: Literal[4, 8, "exact"] | None = None,
        prefix_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        path = Path(path).expanduser()
        options = c.weir_options(
            n_threads=count("threads", threads),
            budget_bytes=size("budget", budget),
            cache_bytes=size("cache", cache),
            context_size=count("context", context),
            trunk=choice("trunk", trunk, TRUNKS),
            log=LOG,
        )
        if not path.exists():
            raise WeirError(
                f"there is no model at {path}; give its folder or file, which 'weir pull' prints",
                "WEIR_E_NOT_FOUND",
            )
        self._writer: Writer | None = None
        with Worker() as worker:
            options.progress = worker.progress
            if (path / "modules.json").exists():
                embedder = Handle("weir_embedder_close")
                worker.call(
                    "weir_embedder_open", c_string(path), byref(options), byref(embedder.pointer)
                )
            else:
                folder = None if prefix_dir is None else c_string(Path(prefix_dir).expanduser())
                self._writer = writer = Writer(c_string(path), options, folder, worker)
                embedder = Handle("weir_embedder_close", writer)
                call("weir_embedder_new", writer.model, writer.tokenizer, byref(embedder.pointer))
        self._embedder: Handle | None = embedder

    def close(self) -> None:
        """Frees the model, once any replies that are under way have ended."""
        self._embedder = self._writer = None

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def chat(
        self,
        messages: str | Iterable[Message],
        *,
        system: str | None = None,
        tools: Sequence[Tool] = (),
        tool_choice: Literal["auto", "none", "required"] = "auto",
        max_tool_rounds: int = 8,
        schema: Mapping[str, Any] | HasSchema | None = None,
        think: Literal["off", "low", "medium", "high", "max"] | None = None,
        max_tokens: int | None = None,
        stop: str | Sequence[str] = (),
        temperature: float | None = None,
        top_p: float | None = None,
        top_k: int | None = None,
        seed: int | None = None,
    ) -> Reply:
        """Begins the reply to a question, or to a conversation. Only what is new is computed.

        A tool that is a function is declared by its signature and docstring, and runs whenever the
        model calls it. Calls of one that is declared in OpenAI's shape are left in `tool_calls`.
        The answer always fits `schema`. Sampling is the publisher's by default.
        """
        writer = self._writer
        if not writer:
            raise WeirError("this model only embeds" if self._embedder else "this model is closed")
        history: list[Message] = [] if system is None else [{"role": "system", "content": system}]
        history += (
            [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        )
        contents = [each.get("content") for each in history]
        if any(
            part.get("type") != "text"
            for parts in contents
            if isinstance(parts, list)
            for part in parts
        ):
            raise WeirError("messages can hold only text; 'weir serve' takes images and files")
        functions = {tool.__name__: tool for tool in tools if callable(tool)}
        body = {"tools": [*map(declare, tools)], "tool_choice": tool_choice} if tools else {}
        chat = c.weir_chat_options(
            effort=choice("think", think, EFFORTS), date=str(datetime.date.today()).encode()
        )

        sampling = c.weir_sampling()
        lib.weir_model_sampling(writer.model, byref(sampling))
        sampling.seed = secrets.randbits(32) if seed is None else seed
        sampling.top_k = count("top_k", top_k) or sampling.top_k
        sampling.temperature = sampling.temperature if temperature is None else temperature
        sampling.top_p = sampling.top_p if top_p is None else top_p or 1e-30  # its 0 means all
        stops = [c_string(each) for each in ([stop] if isinstance(stop, str) else stop)]
        turn = c.weir_turn_options(
            max_tokens=count("max_tokens", max_tokens),
            sampling=pointer(sampling),
            stops=(c_char_p * len(stops))(*stops),
            n_stops=len(stops),
        )
        if schema is not None:
            turn.schema = as_json(
                dict(schema) if isinstance(schema, Mapping) else schema.model_json_schema()
            )

        def write(outcome: Outcome) -> Generator[Event, None, None]:
            yield from writer.write(body, chat, turn, outcome)
            for _ in range(max_tool_rounds):
                calls = calls_in(outcome)
                if not calls or any(each.name not in functions for each in calls):
                    return
                outcome.finish_reason = ""
                for each in calls:
                    result = result_text(functions[each.name](**each.arguments))
                    outcome.messages.append(
                        {"role": "tool", "tool_call_id": each.id, "content": result}
                    )
                yield from writer.write({**body, "tool_choice": "auto"}, chat, turn, outcome)

        return Reply(history, write)

    @overload
    def embed(  # type: ignore[overload-overlap]
        self, texts: str, *, prompt_name: str | None = None, dimensions: int | None = None
    ) -> list[float]: ...

    @overload
    def embed(
        self, texts: Iterable[str], *, prompt_name: str | None = None, dimensions: int | None = None
    ) -> list[list[float]]: ...

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        prompt_name: str | None = None,
        dimensions: int | None = None,
    ) -> list[float] | list[list[float]]:
        """The vector of a text, or of each. One past the model's limit is cut, with a warning."""
        embedder = self._embedder
        if not embedder:
            raise WeirError("this model is closed")
        info = c.weir_embedder_info()
        lib.weir_embedder_get_info(embedder, byref(info))
        data = [
            text.encode(errors="surrogatepass")
            for text in ([texts] if isinstance(texts, str) else texts)
        ]
        inputs = (c.weir_embed_input * len(data))(
            *(c.weir_embed_input(text=each, length=len(each)) for each in data)
        )
        vectors = (c_float * (len(data) * info.n_dimensions))()
        width = count("dimensions", dimensions) or info.n_dimensions
        with Worker() as worker:
            options = c.weir_embed_options(
                n_dimensions=width,
                prompt_name=prompt_name and c_string(prompt_name),
                progress=worker.progress,
            )
            worker.call(
                "weir_embed", embedder, inputs, c_size_t(len(data)), byref(options), vectors
            )
        if n_cut := sum(each.is_truncated for each in inputs):
            warnings.warn(
                f"{n_cut} of {len(data)} texts ran past this model's {info.max_tokens} tokens, and "
                "the rest of each was left out; split long texts into passages",
                stacklevel=2,
            )
        rows = [vectors[i * width : (i + 1) * width] for i in range(len(data))]
        return rows[0] if isinstance(texts, str) else rows
