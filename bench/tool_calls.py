"""Counts a trained model's valid tool calls when the request does not force one.

Each question needs one of twelve tools. A greedy reply is valid if it is JSON that names that tool
and has exactly its arguments, each of the right type. It is asked for twice: as a client would,
which constrains a call once the model has opened it, and with no constraint at all.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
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
    "define_word": ("Give the meaning of a word.", {"word": "string"}),
    "send_message": ("Send a text message.", {"recipient": "string", "text": "string"}),
    "multiply": ("Multiply two numbers.", {"a": "number", "b": "number"}),
    "book_table": ("Reserve a restaurant table.", {"restaurant": "string", "guests": "integer"}),
    "get_stock_price": ("Get the latest price of a share.", {"ticker": "string"}),
    "dim_lights": ("Set a room's brightness.", {"room": "string", "percent": "integer"}),
    "translate": ("Translate a phrase.", {"phrase": "string", "language": "string"}),
    "cancel_booking": ("Cancel a booking by its number.", {"number": "integer"}),
    "get_distance": ("Get the road distance between towns.", {"start": "string", "end": "string"}),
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
OTHERS = {  # a question, and what fills its gap
    "define_word": ("What does '{}' mean?", "ephemeral;gambit;isthmus;quorum"),
    "send_message": ("Text {}.", "Mum: home soon;Dad: call me;the team: lunch?;my boss: I am ill"),
    "multiply": ("What is {}?", "17 times 23;2.5 times 48;391 times 7;0.3 times 0.9"),
    "book_table": ("Book {}.", "Luna for 2;The Mill for 6;Sakura for 4;Chez Nous for 10"),
    "get_stock_price": ("How much is {} trading at?", "IBM;AAPL;SAP;TSM"),
    "dim_lights": ("Dim the {}%.", "kitchen to 40;hall to 10;bedroom to 5;office to 75"),
    "translate": (
        "Translate {}.",
        "'thank you' into Welsh;'good night' into Dutch;'too late' into Czech;'my cat' into Thai",
    ),
    "cancel_booking": ("Cancel booking {}.", "4471;90210;12;308"),
    "get_distance": (
        "How far is {}?",
        "Bern from Graz;Cork from Sligo;Pisa from Bari;Ulm from Kiel",
    ),
}
QUESTIONS = [
    *(("get_temperature", f"What is the current temperature in {city}?") for city in CITIES),
    *(("convert_currency", f"Convert {amount}.") for amount in SUMS),
    *(
        ("set_timer", f"Start a timer for {n} minutes.")
        for n in (5, 12, 45, 90, 1, 3, 8, 20, 25, 30, 60, 120)
    ),
    *((name, ask.format(x)) for name, (ask, gaps) in OTHERS.items() for x in gaps.split(";")),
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


def served_replies(weir: Path, model: Path) -> list[str]:
    """Each reply's calls under the default `tool_choice`, in the form that `is_valid` reads."""
    with tempfile.TemporaryDirectory() as folder:
        requests, results = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        with requests.open("w") as out:
            for i, (name, question) in enumerate(QUESTIONS):
                body = request_for(name, question, False) | {"temperature": 0, "max_tokens": 60}
                line = {"custom_id": str(i), "url": "/v1/chat/completions", "body": body}
                print(json.dumps(line), file=out)
        run([weir, "batch", model, requests, results, "--threads", "1", "--no-learn"])
        lines = [json.loads(line) for line in results.read_text("utf-8").splitlines()]
    replies = []
    for line in sorted(lines, key=lambda line: int(line["custom_id"])):
        message = line["response"]["body"]["choices"][0]["message"]
        calls = [call["function"] for call in message.get("tool_calls") or []]
        parsed = [call | {"arguments": json.loads(call["arguments"])} for call in calls]
        replies.append(json.dumps(parsed) if calls else message["content"] or "")
    return replies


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


def count_valid(replies: list[str]) -> str:
    pairs = zip(QUESTIONS, replies, strict=True)
    wrong = [f"{ask} {reply!r}" for (name, ask), reply in pairs if not is_valid(reply, name)]
    for line in wrong:
        note(line)
    return f"{len(QUESTIONS) - len(wrong)} of {len(QUESTIONS)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL")
    parser.add_argument("--weir", type=Path, default=ROOT / "build/weir")
    parser.add_argument("--by-example", action="store_true", help="for a template without tools")
    args = parser.parse_args()
    weir, rows = args.weir.resolve(), []
    for model in args.models:
        served = "" if args.by_example else count_valid(served_replies(weir, model))
        requests = (request_for(name, question, args.by_example) for name, question in QUESTIONS)
        free = count_valid([reply_to(weir, model, request) for request in requests])
        rows.append([str(model), served, free])
    print(table(["Model", "Valid as served", "Valid with no constraint"], rows))


if __name__ == "__main__":
    run_main(main)
