"""Coding agents' conversations, for several turns, in K3's tool format and Qwen's."""

import json

import pytest
from agent_requests import PIXEL, claude_code, codex, later_requests, opencode
from dialects import Chat, Messages, Reply, Responses, every_way
from serving import CHAT, MESSAGES, RESPONSES
from toy_models import spell_qwen

SHELL = ("shell", {"cmd": "grep -n 'a < b' *.c", "wait": 1.5})
PATCH = '*** Begin\n-old\n+new "quoted"\n*** End'


class Session:
    """Sends a body through the dialect's client, and checks that all that went before is reused."""

    def __init__(self, api):
        self.api = api
        self.n_before = 0

    def turn(self, body, *reply):
        self.api.server.says(*reply)
        key = "input" if "input" in body else "messages"
        own = {k: body[k] for k in (key, "model", "max_tokens") if k in body}
        got = self.api.send(own, body)
        assert got.n_cached >= self.n_before
        self.n_before = got.n_prompt + got.n_written
        return got


def test_codex(scripted):
    api, body = Responses(scripted, True), codex()
    session = Session(api)
    calls = [SHELL, ("docs__find", {}), ("apply_patch", {"input": PATCH})]
    for _ in range(2):
        reply = session.turn(body, "On it.", "Look first.", calls)
        assert reply == Reply("On it.", "Look first.", [SHELL, ("find", {})], "tool_calls")
        thought, _, shell, find, patch = api.last.output
        assert (shell.namespace, find.namespace) == (None, "docs")
        assert (patch.type, patch.name, patch.input) == ("custom_tool_call", "apply_patch", PATCH)
        # Only the opaque copy of the thought goes back, and no item's id.
        sealed = {"type": "reasoning", "summary": [], "content": None}
        body["input"].append(sealed | {"encrypted_content": thought.encrypted_content})
        body["input"] += [item | {"id": None} for item in reply.history[1:]]
        body["input"] += api.results(reply.call_ids, ["a.c:1", "none"])
        done = {"type": "custom_tool_call_output", "call_id": patch.call_id, "output": "Done"}
        body["input"].append(done)
    assert session.turn(body, "Fixed.", "Good.") == Reply("Fixed.", "Good.")


def test_claude_code(scripted):
    api, history = Messages(scripted, True), claude_code()["messages"]
    session = Session(api)
    for turn in range(3):
        reply = session.turn(claude_code(turn) | {"messages": history}, "", "Look.", [SHELL] * 2)
        assert reply == Reply("", "Look.", [SHELL] * 2, "tool_calls")
        (results,) = api.results(reply.call_ids, ["a.c:1", [{"type": "text", "text": "No file"}]])
        results["content"][1] |= {"is_error": True, "cache_control": {"type": "ephemeral"}}
        history += [*reply.history, results]
    image = {"type": "base64", "media_type": "image/png", "data": PIXEL}
    history[-1]["content"][0]["content"] = [{"type": "image", "source": image}]
    body = claude_code(3) | {"messages": history}
    assert session.turn(body, "Fixed.", "Good.") == Reply("Fixed.", "Good.")
    beta = {"anthropic-version": "2023-06-01", "anthropic-beta": "claude-code-20250219"}
    count = scripted.ask(f"{MESSAGES}/count_tokens?beta=true", body, headers=beta)["input_tokens"]
    assert count == session.n_before - api.last.usage.output_tokens


def test_opencode(scripted):
    api, body = Chat(scripted, True), opencode()
    session = Session(api)
    for _ in range(3):
        reply = session.turn(body, "", "Look.", [SHELL])
        assert reply == Reply("", "Look.", [SHELL], "tool_calls")
        function = {"name": "shell", "arguments": json.dumps(SHELL[1], separators=",:")}
        calls = [{"id": reply.call_ids[0], "type": "function", "function": function}]
        turn = {"role": "assistant", "content": "", "reasoning_content": "Look."}
        body["messages"] += [turn | {"tool_calls": calls}, *api.results(reply.call_ids, ["a.c:1"])]
    assert session.turn(body, "Fixed.", "Good.") == Reply("Fixed.", "Good.")


def forgetful(value):
    """A reply as a careless client sends it back: no thought, and its arguments written anew."""
    if isinstance(value, list):
        kept = (v for v in value if v.get("type") not in ("reasoning", "thinking"))
        return [forgetful(each) for each in kept]
    if not isinstance(value, dict):
        return value
    anew = {k: forgetful(v) for k, v in reversed(value.items()) if k != "reasoning_content"}
    if "arguments" in anew:
        anew["arguments"] = json.dumps(forgetful(json.loads(anew["arguments"])), indent=1)
    return anew


def test_a_replay_reuses_the_previous_prompt(scripted):
    """C3. Qwen's template itself rewrites a prompt's last two tokens when a thought is dropped."""
    slack = 2 if scripted.spell is spell_qwen else 0
    tools = [{"name": "shell", "parameters": opencode()["tools"][0]["function"]["parameters"]}]
    for number, api in enumerate(every_way(scripted)):
        history, n_before = [api.user(f"Replay {number}")], 0
        for _ in range(3):
            scripted.says("", "Twice.", [SHELL] * 2)
            reply = api.ask(history, tools=tools, think=True)
            assert reply.calls == [SHELL] * 2
            assert reply.n_cached >= n_before - slack
            n_before = reply.n_prompt
            history += forgetful(reply.history) + api.results(reply.call_ids, ["a\0b", "a\0b"])


@pytest.mark.parametrize("path", [CHAT, RESPONSES, MESSAGES])
def test_every_kind_of_item_is_taken(scripted, path):
    scripted.says("Seen.", "Hm.")
    body = later_requests()[path][0] | {"stream": False}
    assert "Seen." in json.dumps(scripted.ask(path, body))


def test_a_result_whose_call_was_compacted_away(scripted):
    for api in Responses(scripted), Messages(scripted):
        scripted.says("Fine.")
        assert api.ask([api.user("Go on"), *api.results(["gone"], ["42"])]) == Reply("Fine.")


def test_a_reply_that_the_client_has_begun(k3):
    api = Messages(k3)
    k3.says('"a": 1}')
    reply = api.ask([api.user("JSON"), {"role": "assistant", "content": "{"}])
    assert (reply.text, reply.n_prompt) == ('"a": 1}', api.ask("JSON", n=0).n_prompt + 1)


def test_efforts_become_the_nearest_level(k3):
    """K3's prompt names the effort, so equal prompts show equal efforts."""

    def is_cached(path, fields):
        question = [{"role": "user", "content": "Effort"}]
        body = {"messages": question, "input": question, "max_tokens": 0, "max_output_tokens": 0}
        before = k3.status()["computed_tokens"]
        k3.ask(path, body | fields)
        return k3.status()["computed_tokens"] == before

    adaptive = {"thinking": {"type": "adaptive"}}
    levels = {
        "none": [(CHAT, {"thinking": False}), (CHAT, {"reasoning_effort": "off"}), (MESSAGES, {})],
        "low": [
            (RESPONSES, {"reasoning": {"effort": "minimal"}}),
            (MESSAGES, {"thinking": {"type": "enabled", "budget_tokens": 1024}}),
        ],
        "high": [
            (CHAT, {"reasoning": {"effort": "medium"}}),
            (MESSAGES, adaptive | {"output_config": {"effort": "medium"}}),
        ],
        "max": [(CHAT, {}), (RESPONSES, {"reasoning": {"effort": "xhigh"}}), (MESSAGES, adaptive)],
    }
    for level, others in levels.items():
        assert not is_cached(CHAT, {"reasoning_effort": level})
        assert all(is_cached(path, fields) for path, fields in others), level
