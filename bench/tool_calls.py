"""Counts a trained model's valid tool calls when nothing constrains its reply.

Each question needs one of three tools. A greedy reply is valid if it is JSON that names that tool
and has exactly its arguments, each of the right type.
"""

from __future__ import annotations

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

from harness import ROOT, note, run, run_main, table

TYPES = {"string": (str,), "number": (int, float), "integer": (int,)}
TOOLS = {
    "get_temperature": ("Get the current temperature in a city.", {"city": "string"}),
    "convert_currency": (
        "Convert an amount between currencies.",
        {"amount": "number", "source": "string", "target": "string"},
    ),
    "set_timer": ("Start a timer.", {"minutes": "integer"}),
}
CITIES = (
    "Lisbon",
    "Oslo",
    "Lima",
    "Cairo",
    "Osaka",
    "Perth",
    "Quito",
    "Accra",
    "Delhi",
    "Riga",
    "Denver",
    "Hanoi",
)
SUMS = (
    "120 USD to EUR",
    "7.5 GBP to JPY",
    "3000 INR to CHF",
    "45 CAD to MXN",
    "10 EUR to USD",
    "999 JPY to KRW",
    "0.25 CHF to SEK",
    "64 AUD to NZD",
    "1500 BRL to GBP",
    "80 ZAR to EUR",
    "33.3 USD to CNY",
    "250 NOK to DKK",
)
QUESTIONS = [
    *(("get_temperature", f"What is the current temperature in {city}?") for city in CITIES),
    *(("convert_currency", f"Convert {amount}.") for amount in SUMS),
    *(
        ("set_timer", f"Start a timer for {n} minutes.")
        for n in (5, 12, 45, 90, 1, 3, 8, 20, 25, 30, 60, 120)
    ),
]
EXAMPLE = (
    "Play some jazz.",
    json.dumps({"name": "play_music", "arguments": {"genre": "jazz"}}),
)


def describe(name: str, description: str, types: dict[str, str]) -> dict[str, Any]:
    properties = {key: {"type": kind} for key, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)}
    return {"name": name, "description": description, "parameters": parameters}


def request_for(name: str, question: str, by_example: bool) -> dict[str, Any]:
    tool = describe(name, *TOOLS[name])
    if not by_example:
        messages = [{"role": "user", "content": question}]
        return {"messages": messages, "tools": [{"type": "function", "function": tool}]}
    shown = describe("play_music", "Play music.", {"genre": "string"})
    turns = [
        ("system", "Answer with one call of the tool, in JSON."),
        ("user", f"Tool: {json.dumps(shown)}\n{EXAMPLE[0]}"),
        ("assistant", EXAMPLE[1]),
        ("user", f"Tool: {json.dumps(tool)}\n{question}"),
    ]
    return {"messages": [{"role": role, "content": text} for role, text in turns]}


def reply_to(weir: Path, model: Path, request: dict[str, Any]) -> str:
    """From ids to ids, so that the engine neither constrains the call nor parses it."""
    from tokenizers import Tokenizer

    ids = json.loads(run([weir, "tokenize", model, "--json", "--request", json.dumps(request)]))
    flags = ["--ids", "-", "-n", "60", "--temp", "0", "--threads", "1", "--quiet", "--no-learn"]
    prompt = " ".join(map(str, ids["ids"]))
    written = subprocess.check_output([weir, "run", model, *flags], input=prompt, text=True)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    return str(tokenizer.decode([int(word) for word in written.split()]))


def is_valid(reply: str, name: str) -> bool:
    types = TOOLS[name][1]
    try:
        parsed = json.loads(reply.strip().removeprefix("<tool_call>"))
        (call,) = parsed if isinstance(parsed, list) else [parsed]
        given = call["arguments"]
        is_named = call["name"] == name and set(given) == set(types)
        return is_named and all(type(given[key]) in TYPES[kind] for key, kind in types.items())
    except (ValueError, KeyError, TypeError):
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL")
    parser.add_argument("--weir", type=Path, default=ROOT / "build/weir")
    parser.add_argument("--by-example", action="store_true", help="for a template without tools")
    args = parser.parse_args()
    weir, rows = args.weir.resolve(), []
    for model in args.models:
        n_valid = 0
        for name, question in QUESTIONS:
            reply = reply_to(weir, model, request_for(name, question, args.by_example))
            if is_valid(reply, name):
                n_valid += 1
            else:
                note(f"{model}: {question} {reply!r}")
        rows.append([str(model), f"{n_valid} of {len(QUESTIONS)}"])
    print(table(["Model", "Valid calls"], rows))


if __name__ == "__main__":
    run_main(main)
