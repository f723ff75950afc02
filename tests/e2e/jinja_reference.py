"""Python's Jinja, set up as transformers does for chat templates."""

import functools
import json
from datetime import datetime

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension
from jinja2.sandbox import ImmutableSandboxedEnvironment

NOW = datetime(2026, 3, 7, 9, 5, 1)
EPOCH = {"SOURCE_DATE_EPOCH": "1772874301"}  # the same moment


class Generation(Extension):
    tags = frozenset({"generation"})

    def parse(self, parser):
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(["name:endgeneration"], drop_needle=True))


def raise_exception(message):
    raise TemplateError(message)


def to_json(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


ENVIRONMENT = ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, "jinja2.ext.loopcontrols"]
)
ENVIRONMENT.filters["tojson"] = to_json
ENVIRONMENT.globals |= {"raise_exception": raise_exception, "strftime_now": NOW.strftime}
compiled = functools.lru_cache(ENVIRONMENT.from_string)


def render(source, variables):
    return compiled(source).render(variables)


def variables_of(request):
    """What apply_chat_template gives a template, with stand-ins for the model's tokens."""
    messages = [{k: v for k, v in m.items() if v is not None} for m in request["messages"]]
    return {
        "messages": [
            {"thinking": m["reasoning_content"]} | m if "reasoning_content" in m else m
            for m in messages
        ],
        "tools": request.get("tools"),
        "documents": None,
        "add_generation_prompt": request.get("add_generation_prompt", True),
        "bos_token": "<|bos|>",
        "eos_token": "<|eos|>",
    } | request.get("kwargs", {})
