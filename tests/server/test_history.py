"""Whatever an earlier turn or a tool's result holds, the next request gets an answer."""

import base64
import json
import random

import pytest
from agent_requests import PIXEL, later_requests
from dialects import DIALECTS, Chat, Messages, Reply, Responses
from pictures import encoded
from PIL import Image
from serving import CHAT, MESSAGES, RESPONSES, Server
from toy_models import image_base64

PDF = base64.b64encode(b"%PDF-1.7\n%%EOF\n").decode()
FILES = {
    CHAT: {"type": "file", "file": {"file_data": PDF}},
    RESPONSES: {"type": "input_file", "file_data": PDF},
    MESSAGES: {"type": "document", "source": {"type": "base64", "data": PDF}},
}
FINE = {"role": "assistant", "content": "Fine."}
N_WRONG = 2  # values tried in each place of a history
TIDE = {"name": "tide", "description": "High water. " * 40}


def user(*content):
    return {"role": "user", "content": list(content)}


def text_part(api, text):
    return {"type": "input_text" if api.path == RESPONSES else "text", "text": text}


def call(api, name="look", arguments=None):
    arguments = {} if arguments is None else arguments
    function = {"name": name, "arguments": json.dumps(arguments)}
    block = {"type": "tool_use", "id": "a", "name": name, "input": arguments}
    return {
        CHAT: {"role": "assistant", "tool_calls": [{"id": "a", "function": function}]},
        RESPONSES: {"type": "function_call", "call_id": "a", **function},
        MESSAGES: {"role": "assistant", "content": [block]},
    }[api.path]


def read(server, path, turns, **fields):
    """Computes a prompt and no reply. Gives its size, and the positions that were new."""
    before = server.status()
    body = {"messages": turns, "input": turns, "max_tokens": 0, "max_output_tokens": 0}
    server.ask(path, body | fields)
    after = server.status()
    return tuple(after[key] - before[key] for key in ("prompt_tokens", "computed_tokens"))


def is_same_prompt(server, path, turns, plain):
    """`plain` is in chat completions' shape."""
    off = {"reasoning_effort": "none", "reasoning": {"effort": "none"}}
    size, _ = read(server, CHAT, plain, **off)
    return read(server, path, turns, **off) == (size, 0)


def bad_images():
    whole = image_base64(kind="PNG")
    header = bytearray(base64.b64decode(image_base64(kind="JPEG")))
    frame = header.index(b"\xff\xc0")
    header[frame + 5 : frame + 9] = b"\xf0\x00\xf0\x00"
    return {
        "a GIF": image_base64(kind="GIF"),
        "a PDF": PDF,
        "base64": "!!!",
        "megapixels": base64.b64encode(header).decode(),
        "cut short": whole[: len(whole) // 8 * 4],  # only decoding it shows that
    }


@pytest.mark.parametrize("dialect", DIALECTS)
def test_what_a_question_is_refused_for_is_a_note_afterwards(real, dialect):
    api = dialect(real)
    cases = {cause: api.image("", data)["content"][0] for cause, data in bad_images().items()}
    cases |= {"PDF": FILES[api.path], "hologram": {"type": "hologram"}}
    cases["fetches no URLs"] = {
        CHAT: {"type": "image_url", "image_url": {"url": "file:///a.png"}},
        RESPONSES: {"type": "input_image", "image_url": "file:///a.png"},
        MESSAGES: {"type": "image", "source": {"type": "url", "url": "file:///a.png"}},
    }[api.path]
    for cause, part in cases.items():
        message = real.refusal(api.path, {"messages": [user(part)], "input": [user(part)]})
        assert cause in message
        note = text_part(Chat(real), f"[Left out: {message.replace('image 1', 'this image')}]")
        later = [FINE, api.user("And?")]
        assert is_same_prompt(real, api.path, [user(part), *later], [user(note), *later])
        for turns in (
            [user(part), api.user("Forget that")],
            [api.user("Look"), call(api), *api.results(["a"], [[part]])],
            [api.user("Look"), call(api), *api.results(["a"], ["Attached"]), user(part)],
        ):
            assert api.ask(turns, n=1).n_written == 1
    assert "1 left out" in real.log()


def test_a_question_joined_to_one_that_was_refused(real):
    api = Messages(real)
    joined = user(FILES[MESSAGES], text_part(api, "Read it"), text_part(api, "Forget it"))
    assert api.ask([joined], n=1).n_written == 1


def test_good_images_stay_among_bad_ones(real):
    api, broken = Chat(real), bad_images()["cut short"]

    def size(*images):
        turns = [api.image("", data) for data in images]
        return api.ask([*turns, FINE, api.user("And?")], n=1).n_prompt

    large, small = image_base64(260), image_base64(130)
    assert size(broken, large, PDF, broken, small) == size(broken, small, PDF, broken, small) + 20
    counted = {"messages": [Messages(real).image("", PDF), FINE, api.user("And?")]}
    count = real.ask(f"{MESSAGES}/count_tokens", counted)["input_tokens"]
    assert count == read(real, MESSAGES, counted["messages"])[0]


@pytest.mark.plain
def test_an_image_that_the_budget_cannot_hold(weir, k3_model):
    data = base64.b64encode(encoded(Image.new("RGB", (4000, 4000)), "PNG")).decode()
    floor = weir.plan(k3_model, "--threads", 1)["floor_bytes"]
    with Server(weir, k3_model, "--budget", floor + (16 << 20)) as server:
        api = Chat(server)
        assert "--budget" in server.refusal(CHAT, {"messages": [api.image("", data)]})
        assert api.ask([api.image("", data), FINE, api.user("And?")], n=1).n_written == 1


def test_images_for_a_model_that_cannot_see(qwen):
    for api in (dialect(qwen) for dialect in DIALECTS):
        later = [FINE, api.user("And?")]
        plain = [api.user("[Left out: this model takes no images]"), *later]
        assert is_same_prompt(qwen, api.path, [api.image("", PIXEL), *later], plain)


def test_the_oldest_of_too_many_images_go(k3):
    api = Messages(k3)

    def count(*parts):
        body = {"messages": [user(*parts), FINE, api.user("And?")]}
        return k3.ask(f"{MESSAGES}/count_tokens", body)["input_tokens"]

    image, _ = api.image("", PIXEL)["content"]
    note = text_part(api, "[Left out: a request may have at most 100 images]" * 50)
    assert count(*[image] * 101) == count(note, *[image] * 51)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_calls_that_went_wrong(scripted, dialect):
    api = dialect(scripted)
    names = [call(api, name) for name in ("", None, 7)]
    for wrong in names + [call(api, "look", value) for value in ([1], "text", 7, False)]:
        scripted.says("Again.")
        turns = [api.user("Look"), wrong, *api.results(["a", "lost"], ["No", {"code": 1}])]
        assert api.ask(turns) == Reply("Again.")


def test_codexs_other_items(scripted):
    def is_read_as(item, message):
        start = [{"role": "user", "content": "Go"}, FINE]
        return is_same_prompt(scripted, RESPONSES, [*start, item], [*start, message])

    head = {"type": "input_text", "text": "Task:\n"}
    for payload, text in [
        ("Count.", "Count."),
        ("gAAAAB", '[Left out: content of type "encrypted_content" cannot be read; send its text]'),
    ]:
        parts = [head, {"type": "encrypted_content", "encrypted_content": payload}]
        task = {"type": "agent_message", "author": "/root", "content": parts}
        assert is_read_as(task, {"role": "user", "content": f"Task:\n{text}"})
    event = {"type": "function_call_output", "name": "watch", "output": "Changed"}
    assert is_read_as(event, {"role": "tool", "name": "watch", "content": "Changed"})
    noted = '[Left out: input of type "kite_output" is not supported]\n\nAloft'
    assert is_read_as(
        {"type": "kite_output", "output": "Aloft"}, {"role": "user", "content": noted}
    )


def places(value):
    """Each container within `value`, with each of its keys."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("path", [CHAT, RESPONSES, MESSAGES])
def test_no_change_to_a_history_has_it_refused(scripted, path):
    """Each value in it, of every kind of item, is replaced by values of other types."""
    body = later_requests()[path][0]
    turns = body["input" if path == RESPONSES else "messages"]
    chosen = random.Random(1)
    asked = {"messages": turns, "input": turns, "tools": body["tools"]}
    changes = [(holder, key) for turn in turns for holder, key in places(turn)]
    turns += [FINE, {"role": "user", "content": "And?"}]
    counting = {RESPONSES: f"{RESPONSES}/input_tokens", MESSAGES: f"{MESSAGES}/count_tokens"}
    for holder, key in changes:
        right = holder[key]
        for wrong in chosen.sample([None, 7, "", "new", [], [7], {}, {"type": "new"}], N_WRONG):
            holder[key] = wrong
            with scripted.open(counting.get(path, path), asked | {"max_tokens": 0}) as reply:
                assert reply.status == 200, (key, wrong, reply.read())
                reply.read()
        holder[key] = right


def test_a_deferred_tool_is_declared_where_it_is_found(scripted):
    api = Messages(scripted)
    search = {"name": "look", "parameters": {"type": "object"}}
    tide = TIDE | {"input_schema": {"type": "object"}}
    reference = {"type": "tool_reference", "tool_name": "tide"}
    defined = {"type": "tool_definition", "definition": tide}
    named = {"type": "tool_reference", "name": "tide"}
    deferred = [tide | {"defer_loading": True}, search]
    added = [
        [*api.results(["a"], ["Yes"]), {"role": "system", "content": [block]}]
        for block in ({"type": "tool_addition", "tool": tool} for tool in (named, defined))
    ]
    found = api.results(["a"], [[reference]])
    for tools, later in (deferred, found), (deferred, added[0]), ([search], added[1]):
        scripted.says("", None, [("look", {})])
        first = api.ask("Tide?", tools=[search])
        scripted.says("", None, [("tide", {})])
        second = api.ask([api.user("Tide?"), call(api), *later], tools=tools)
        assert second.calls == [("tide", {})]
        assert second.n_cached >= first.n_prompt
        assert second.n_prompt - first.n_prompt > len(TIDE["description"])


def test_tools_are_not_deferred_to_a_search_that_nobody_runs(scripted):
    schema = {"input_schema": {"type": "object"}, "type": "function"}
    searches = {MESSAGES: "tool_search_tool_bm25_20251119", RESPONSES: "tool_search"}
    turns = [{"role": "user", "content": "Tide?"}]
    for path, kind in searches.items():
        tools = [{"type": kind, "name": "search"}, TIDE | schema | {"defer_loading": True}]
        size, _ = read(scripted, path, turns, tools=[TIDE | schema])
        assert read(scripted, path, turns, tools=tools) == (size, 0)


@pytest.mark.parametrize("stream", [False, True])
def test_codexs_tool_search(scripted, stream):
    api = Responses(scripted, stream)
    query = {"type": "object", "properties": {"query": {"type": "string"}}}
    tools = [{"type": "tool_search", "execution": "client", "parameters": query}]
    scripted.says("", None, [("tool_search", {"query": "tide"})])
    first = api.ask("Tide?", tools=tools)
    (search,) = api.last.output
    assert (search.type, search.execution) == ("tool_search_call", "client")
    assert search.arguments == {"query": "tide"}

    space = {"type": "namespace", "name": "port", "tools": [TIDE | {"type": "function"}]}
    found = {"type": "tool_search_output", "call_id": search.call_id, "tools": [space]}
    more = {"type": "additional_tools", "role": "developer", "tools": [space]}
    for later in [found], [found | {"tools": []}, more], [found, *first.history, found]:
        scripted.says("", None, [("port__tide", {})])
        second = api.ask([api.user("Tide?"), *first.history, *later], tools=tools)
        assert (second.calls, api.last.output[0].namespace) == ([("tide", {})], "port")
        assert second.n_cached >= first.n_prompt
        assert second.n_prompt - first.n_prompt > len(TIDE["description"])
