"""The little of libweir that the tests of constraints need, through ctypes."""

import ctypes as c
import json

import numpy as np

STOP = 0  # a weir_finish
ON_TOKEN = c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_int32)


class RefusedError(Exception):
    pass


def struct(*fields):
    """The first fields of a struct that can grow; the library takes the rest as zero."""

    class Sized(c.Structure):
        _fields_ = (("size", c.c_uint32), *fields)

        def __init__(self, **values):
            super().__init__(size=c.sizeof(self), **values)

    return Sized


U32, POINTER = c.c_uint32, c.c_void_p
ModelOptions = struct(("n_threads", U32))
ConstraintOptions = struct(("strict", U32), ("schema", c.c_char_p))
TokenizerInfo = struct(("n_tokens", U32))
Sampling = struct(
    ("top_k", U32), ("temperature", c.c_float), ("unused", U32 * 3), ("seed", c.c_uint64)
)
GenerateOptions = struct(
    ("max_tokens", U32),
    ("sampling", c.POINTER(Sampling)),
    ("stop_ids", POINTER * 2),
    ("on_token", ON_TOKEN),
    ("unused", POINTER * 7),
    ("constraint", POINTER),
)
ReplyResult = struct(
    ("n_calls", U32),
    ("finish_reason", c.c_char_p),
    ("unused", POINTER * 5),
    ("message", c.c_char_p),
)


class Library:
    """The tokenizer in a folder, and perhaps a model."""

    def __init__(self, library, folder, model=None):
        self.lib = c.CDLL(str(library))
        self.tokenizer = self.make("tokenizer_open", bytes(folder))
        self.model = model and self.make(
            "model_open", bytes(model), c.byref(ModelOptions(n_threads=1))
        )
        self.stop_ids = self.ids("tokenizer_stop_ids", self.tokenizer)

    def close(self):
        self.lib.weir_model_close(self.model)
        self.lib.weir_tokenizer_close(self.tokenizer)

    def call(self, name, *args):
        error = c.create_string_buffer(1024)
        if getattr(self.lib, f"weir_{name}")(*args, error):
            raise RefusedError(error.raw[4:].split(b"\0")[0].decode(errors="replace"))

    def make(self, name, *args):
        made = POINTER()
        self.call(name, *args, c.byref(made))
        return made

    def ids(self, name, owner):
        function, count = getattr(self.lib, f"weir_{name}"), c.c_size_t()
        function.restype = c.POINTER(c.c_int32)
        return function(owner, c.byref(count))[: count.value]

    def count_tokens(self):
        info = TokenizerInfo()
        self.call("tokenizer_describe", self.tokenizer, c.byref(info))
        return info.n_tokens

    def text_of(self, token):
        function, length = self.lib.weir_token_bytes, c.c_size_t()
        function.restype = POINTER
        start = function(self.tokenizer, token, c.byref(length))
        return c.string_at(start, length.value) if start else b""

    def turn(self, request=None, schema=None, strict=True):
        return Turn(self, request, schema, strict)


class Turn:
    """One reply to a chat request, or in raw text to a schema."""

    def __init__(self, library, request, schema, strict):
        self.library, self.ids = library, []
        text = json.dumps(request).encode()
        self.prompt = request and library.make(
            "prompt_from_json", library.tokenizer, text, c.c_size_t(len(text)), None
        )
        options = ConstraintOptions(
            strict=strict, schema=None if request else json.dumps(schema, separators=",:").encode()
        )
        try:
            self.constraint = library.make(
                "constraint_new", library.tokenizer, self.prompt, c.byref(options)
            )
        except RefusedError:
            library.lib.weir_prompt_free(self.prompt)
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.library.lib.weir_constraint_free(self.constraint)
        self.library.lib.weir_prompt_free(self.prompt)

    def push(self, ids):
        for token in ids:
            self.library.call("constraint_push", self.constraint, token)
            self.ids.append(token)

    def filter(self, logits):
        row = logits.ctypes.data_as(POINTER)
        self.library.call("constraint_filter", self.constraint, row, c.c_size_t(len(logits)))

    def walk(self, rng, leanings, most):
        """Samples from fixed logits, as a model with no memory would. True if it ended."""
        for _ in range(most):
            logits = leanings + rng.gumbel(size=len(leanings)).astype(np.float32)
            self.filter(logits)
            token = int(logits.argmax())
            if token in self.library.stop_ids:
                return True
            self.push([token])
        return False

    def generate(self, seed, most):
        """True if it ended."""
        library, finish = self.library, c.c_int()
        ids = library.ids("prompt_ids", self.prompt) if self.prompt else [ord("?")]
        options = GenerateOptions(
            max_tokens=most,
            sampling=c.pointer(Sampling(temperature=1, seed=seed)),
            on_token=ON_TOKEN(lambda _, token: self.ids.append(token) or 0),
            constraint=self.constraint,
        )
        context = library.make("context_new", library.model)
        try:
            prompt = (c.c_int32 * len(ids))(*ids), c.c_size_t(len(ids))
            library.call("generate", context, *prompt, c.byref(options), c.byref(finish))
        finally:
            library.lib.weir_context_free(context)
        assert finish.value == STOP or len(self.ids) == most
        return finish.value == STOP

    def message(self):
        """What the library's own reader makes of the tokens."""
        library, result = self.library, ReplyResult()
        reply = library.make("reply_new", library.tokenizer, self.prompt, None)
        for token in self.ids:
            library.call("reply_push", reply, token)
        library.call("reply_finish", reply, STOP, c.byref(result))
        message = json.loads(result.message)
        library.lib.weir_reply_free(reply)
        return message
