"""Python functions as tools."""

import inspect
import json
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

Tool = Mapping[str, Any] | Callable[..., object]
TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    types.NoneType: "null",
}


def schema_of(hint: Any) -> dict[str, Any]:
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any:
        return {}
    if origin is typing.Literal:
        return {"enum": list(parts)}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [schema_of(part) for part in parts]}
    if origin not in TYPES:
        raise TypeError(f"{hint} is not a type of JSON; declare this tool as a dict")
    inner = (
        {"items" if origin is list else "additionalProperties": schema_of(parts[-1])}
        if parts
        else {}
    )
    return {"type": TYPES[origin], **inner}


def declare(tool: Tool) -> Mapping[str, Any]:
    """As in OpenAI's chat completions. A function's calls are held to its signature."""
    if not callable(tool):
        return tool
    hints = typing.get_type_hints(tool)
    named = [
        each
        for each in inspect.signature(tool).parameters.values()
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    ]
    parameters = {
        "type": "object",
        "properties": {each.name: schema_of(hints.get(each.name, Any)) for each in named},
        "required": [each.name for each in named if each.default is each.empty],
        "additionalProperties": False,
    }
    function = {"name": tool.__name__, "description": inspect.getdoc(tool) or ""}
    return {"type": "function", "function": {**function, "parameters": parameters, "strict": True}}


def result_text(result: object) -> str:
    return (
        result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=str)
    )
