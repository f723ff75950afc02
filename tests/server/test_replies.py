"""What the model writes, as each dialect's client receives it. The replies are scripted."""

import json

import anthropic
import openai
import pytest
from dialects import Chat, Messages, Reply, Responses, every_way
from serving import CHAT, FAIL, HOLD, MESSAGES, RESPONSES, events
from toy_models import closing, opening, spell_k3

OBJECT = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
TOOLS = [{"name": "weather", "description": "Looks it up.", "parameters": OBJECT}, {"name": "now"}]
CALLS = [("weather", {"city": 'Zürich "Süd"\n', "days": 3}), ("now", {})]


def test_text_and_thinking(scripted):
    for api in every_way(scripted):
        scripted.says("Grüße, 水 🌊\n", None)
        assert api.ask("Hello").text.strip() == "Grüße, 水 🌊"
        scripted.says("Four.", "Two and two.")
        assert api.ask("Add", think=True) == Reply("Four.", "Two and two.")


def test_usage_counts_the_thought(k3):
    chat, responses = Chat(k3), Responses(k3)
    for api in chat, responses:
        k3.says("Four.", "Hm.")
        assert api.ask("Add", think=True).n_written == len(spell_k3("Four.", "Hm.", []))
    counted = chat.last.usage.completion_tokens_details.reasoning_tokens
    assert len("Hm.") <= counted <= len(spell_k3("", "Hm.", []))
    assert responses.last.usage.output_tokens_details.reasoning_tokens == counted


def test_parallel_calls_and_their_results(scripted):
    """Every dialect makes the same prompt of them, so all but the first find it cached."""
    ids, sizes = [], set()
    for api in every_way(scripted):
        history = [api.user("Weather?")]
        scripted.says("Checking.", "I need both.", CALLS)
        first = api.ask(history, tools=TOOLS, think=True)
        assert first == Reply("Checking.", "I need both.", CALLS, "tool_calls")
        ids += first.call_ids
        history += first.history + api.results(first.call_ids, ["Rain", "Noon"])
        scripted.says("Wet.", "Done.")
        second = api.ask(history, tools=TOOLS, think=True)
        assert second == Reply("Wet.", "Done.")
        assert second.n_cached >= (
            second.n_prompt - 1 if sizes else first.n_prompt + first.n_written
        )
        sizes.add(second.n_prompt)
    assert len(sizes) == 1
    assert len(set(ids)) == len(ids)


def test_stop_strings(k3):
    for api in every_way(k3):
        k3.says("one tw two, three")
        key = "stop_sequences" if isinstance(api, Messages) else "stop"
        assert api.ask("Count", **{key: ["four", "two"]}) == Reply("one tw ")
    assert (api.last.stop_reason, api.last.stop_sequence) == ("stop_sequence", "two")


def test_a_character_cut_by_the_limit(k3):
    """T2."""
    for api in every_way(k3):
        for n, text in (3, "a\ufffd"), (4, "a水"):
            k3.says("a水b")
            reply = api.ask("Write", n=n)
            assert (reply, reply.n_written) == (Reply(text, ending="length"), n)


def test_awkward_schemas(scripted):
    """T3."""
    node = {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}], "default": None}
    schemas = [
        {},
        {"type": "object"},
        {"type": "object", "properties": {"n": {"type": "integer", "maximum": 2**64 - 1}}},
        {"type": "object", "properties": {"next": node}, "$defs": {"node": {"type": "object"}}},
    ]
    tools = [{"name": f"f{i}", "parameters": each} for i, each in enumerate(schemas)]
    for api in every_way(scripted):
        scripted.says(calls=[("bare", {})])
        assert api.ask("Go", tools=[*tools, {"name": "bare"}]).calls == [("bare", {})]


def test_an_argument_that_holds_a_closing_tag(scripted):
    """T4."""
    calls = [("weather", {"city": "<|close|>argument<|sep|> </tool_call> </think>"})] * 2
    for api in every_way(scripted):
        scripted.says(calls=calls)
        assert api.ask("Go", tools=TOOLS) == Reply(calls=calls, ending="tool_calls")


def test_elements_that_never_close(k3):
    """T4."""
    call = [*closing("response"), *opening("tools"), *opening('call tool="weather" index="1"')]
    unclosed = [*call, *opening('argument key="city" type="string"'), *b"Bern"]
    for api in every_way(k3):
        k3.script(unclosed)
        want = Reply(calls=[("weather", {"city": "Bern"})], ending="tool_calls")
        assert api.ask("Go", tools=TOOLS) == want
        k3.script(unclosed)
        want = Reply(calls=[("weather", {})], ending="length")
        assert api.ask("Go", tools=TOOLS, n=len(unclosed) - 1) == want
        k3.script([*b"Still thinking", *closing("thi")[:-1]])
        assert api.ask("Go", think=True) == Reply(thought="Still thinking")


def test_a_thought_is_ended_at_its_budget(k3):
    for stream in False, True:
        k3.says("Never said.", "A very long thought")
        k3.says("Short.")
        reply = Messages(k3, stream).ask("Go", thinking={"type": "enabled", "budget_tokens": 6})
        assert reply == Reply("Short.", "A very")


def test_logprobs_are_those_of_the_content(k3):
    for stream in False, True:
        chat, responses = Chat(k3, stream), Responses(k3, stream)
        for api, extra in (chat, {"logprobs": True}), (responses, {}):
            k3.says("a水", "Hm.", CALLS)
            api.ask("Go", think=True, tools=TOOLS, top_logprobs=1, **extra)
        lists = chat.last.choices[0].logprobs.content, responses.last.output[1].content[0].logprobs
        for entries in lists:
            assert bytes(byte for entry in entries for byte in entry.bytes) == "a水".encode()
            assert [entry.token for entry in entries[:2]] == ["a", "bytes:\\xe6"]
            assert {(entry.logprob, len(entry.top_logprobs)) for entry in entries} == {(-0.5, 1)}


def test_the_clients_own_helpers(k3):
    from pydantic import BaseModel

    class Place(BaseModel):
        city: str

    question = [{"role": "user", "content": "Where?"}]
    for _ in range(3):
        k3.says('{"city": "Bern"}', "Hm.")
    chat = k3.openai.chat.completions
    with chat.stream(model="m", messages=question, response_format=Place) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == Place(city="Bern")
    with k3.openai.responses.stream(model="m", input="Where?", text_format=Place) as stream:
        assert stream.get_final_response().output_parsed == Place(city="Bern")
    fields = {"model": "m", "max_tokens": 99, "thinking": {"type": "adaptive"}}
    message = k3.anthropic.messages.parse(**fields, messages=question, output_format=Place)
    assert message.parsed_output == Place(city="Bern")


def test_a_failure_in_mid_stream_has_the_dialects_shape(k3):
    def fail_in(resource, dialect):
        k3.hold.touch()
        k3.script([*b"So far", HOLD, FAIL])
        api = dialect(k3)
        with resource.create(**api.fields([api.user("Go")]), stream=True) as stream:
            k3.hold.unlink()
            return list(stream)

    with pytest.raises(openai.APIError, match="drive has failed"):
        fail_in(k3.openai.chat.completions, Chat)
    with pytest.raises(anthropic.APIStatusError, match="drive has failed"):
        fail_in(k3.anthropic.messages, Messages)
    last = fail_in(k3.openai.responses, Responses)[-1]
    assert (last.type, last.response.error.code) == ("response.failed", "server_error")
    assert "drive has failed" in last.response.error.message


def test_the_wire_format_of_streams(k3):
    question = {"messages": [{"role": "user", "content": "On the wire"}], "stream": True}
    k3.says("Hi", "Hm")
    with k3.open(CHAT, question) as reply:
        assert reply.headers["Content-Type"] == "text/event-stream"
        frames = reply.read().decode().split("\n\n")
    assert frames[-2:] == ["data: [DONE]", ""]
    done, total = [f for f in frames if f.startswith(": prefill ")][-1].split()[-1].split("/")
    assert done == total
    assert not any("usage" in frame for frame in frames)

    k3.says("Hi", None, CALLS[:1])
    with k3.open(MESSAGES, question) as reply:
        frames = [frame.split("\n") for frame in reply.read().decode().split("\n\n")[:-1]]
    names = [name.removeprefix("event: ") for name, _ in frames]
    assert names == [json.loads(data.removeprefix("data: "))["type"] for _, data in frames]
    block = ["content_block_start", "content_block_stop"]
    want = ["message_start", *block, *block, "message_delta", "message_stop"]
    assert [name for name in names if name not in ("ping", "content_block_delta")] == want

    k3.says("H", "")
    with k3.open(RESPONSES, {"input": "On the wire", "stream": True}) as reply:
        names = [event["type"].removeprefix("response.") for event in events(reply)]
    want = "created output_item.added content_part.added output_text.delta output_text.done"
    want += " content_part.done output_item.done completed"
    assert [name for name in names if name != "in_progress"] == want.split()
