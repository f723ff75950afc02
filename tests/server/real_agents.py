"""Codex and Claude Code themselves, each for a whole session. `make check-agents` runs this.

A script chooses the model's calls, but every prompt is computed and cached. An agent gets a home
and an environment of its own, and a proxy that would show any other connection."""

import itertools
import json
import os
import re
import select
import socket
import subprocess
import sys
from pathlib import Path

import harbour_mcp
import pytest
from serving import ScriptedServer
from toy_models import spell_k3, spell_qwen

MCP = {"command": sys.executable, "args": [harbour_mcp.__file__]}
ANSWER = "The pump is in order."
TIDE = ("mcp__harbour__tide", {"port": "Leith"})


@pytest.fixture(params=["k3", "qwen"])
def server(request, weir, shared):
    """Qwen's prompts are written by its published template."""
    model = request.getfixturevalue(f"{request.param}_model")
    qwen = spell_qwen, "--chat-template", shared("conformance/templates/qwen3.6.jinja")
    with ScriptedServer(weir, model, *([spell_k3] if request.param == "k3" else qwen)) as started:
        yield started


@pytest.fixture
def home(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/pump.pdf").write_bytes(harbour_mcp.PDF)
    (tmp_path / "work/log.txt").write_text("Pressure is steady.\n")
    return tmp_path


def run_agent(home, program, *args, env=None):
    """Gives the events that it prints."""
    (path,) = Path(os.environ["AGENTS_VENV"]).resolve().glob(f"lib/*/site-packages/{program}")
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        elsewhere = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        clean = {"HOME": str(home), "PATH": os.defpath, "NO_PROXY": "127.0.0.1"}
        clean |= {f"{scheme}_PROXY": elsewhere for scheme in ("HTTP", "HTTPS", "ALL")}
        done = subprocess.run(
            [path, *args],
            cwd=home / "work",
            env=clean | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=3600,
        )
        assert not select.select([proxy], [], [], 0)[0], proxy.accept()[0].recv(200)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def script_session(server, calls):
    for call in calls:
        server.says("", "One more step.", [call])
    server.says(ANSWER, "That is all.")


def check_requests(server, calls, search):
    """`search` is the index of the call that finds the deferred tool."""
    server.stop()
    lines = re.findall(r"\b(\d{3}) /v1/.*", server.log())
    assert lines == ["200"] * (len(calls) + 1), server.log()
    found = re.findall(r"prompt (\d+) tokens, (\d+) reused", server.log())
    sizes = [(int(n_prompt), int(n_reused)) for n_prompt, n_reused in found]
    assert (len(sizes), sizes[0][1]) == (len(lines), 0)
    print(f"\nthe first prompt has {sizes[0][0]} tokens")
    for (n_before, _), (n_prompt, n_reused) in itertools.pairwise(sizes):
        print(f"the next has {n_prompt}, and reuses {n_reused}: {n_reused / n_before:.1%}")
        assert n_reused >= 0.95 * n_before
    # A token is a byte here, so the declaration shows in the prompt that follows the search.
    assert sizes[search + 1][0] - sizes[search][0] > len(harbour_mcp.TOOL["description"])


def test_codex(server, home):
    # Codex offers its tool search only to a model that its own catalogue lists.
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(f"""
        model = "gpt-5.5"
        model_provider = "weir"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features.plugins = false
        mcp_servers.harbour.command = {json.dumps(MCP["command"])}
        mcp_servers.harbour.args = {json.dumps(MCP["args"])}
        mcp_servers.harbour.required = true
        [model_providers.weir]
        name = "weir"
        base_url = "{server.url}/v1"
        wire_api = "responses"
        stream_idle_timeout_ms = 3600000
    """)
    calls = [("exec_command", {"cmd": "cat log.txt"}), ("tool_search", {"query": "tide"}), TIDE]
    script_session(server, calls)
    flags = "--json", "--skip-git-repo-check"
    events = run_agent(home, "codex_cli_bin/bin/codex", "exec", *flags, "--", "Check the pump.")
    items = {e["item"]["type"]: e["item"] for e in events if e["type"] == "item.completed"}
    assert "Pressure is steady." in items["command_execution"]["aggregated_output"]
    # Codex sends no files, so a PDF reaches the server only thus, as text in a result.
    text, file = items["mcp_tool_call"]["result"]["content"]
    assert ("Leith" in text["text"], file["resource"]["mimeType"]) == (True, "application/pdf")
    assert (items["agent_message"]["text"], events[-1]["type"]) == (ANSWER, "turn.completed")
    check_requests(server, calls, search=1)


def test_claude_code(server, home):
    calls = [
        ("Bash", {"command": "cat log.txt"}),
        ("Read", {"file_path": str(home / "work/pump.pdf")}),
        ("ToolSearch", {"query": f"select:{TIDE[0]}", "max_results": 1}),
        TIDE,
    ]
    script_session(server, calls)
    env = {
        "ANTHROPIC_BASE_URL": server.url,
        "ANTHROPIC_AUTH_TOKEN": "none",
        "ANTHROPIC_MODEL": "weir",
        "API_TIMEOUT_MS": "3600000",
        "CLAUDE_STREAM_IDLE_TIMEOUT_MS": "3600000",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_TMPDIR": str(home),
        "DISABLE_TELEMETRY": "1",
        "ENABLE_TOOL_SEARCH": "true",
    }
    flags = "--output-format", "stream-json", "--verbose", "--allowedTools", f"Bash,Read,{TIDE[0]}"
    flags += "--strict-mcp-config", "--mcp-config", json.dumps({"mcpServers": {"harbour": MCP}})
    program = "claude_agent_sdk/_bundled/claude"
    events = run_agent(home, program, "-p", "Check the pump.", *flags, env=env)
    results = json.dumps([event["message"] for event in events if event["type"] == "user"])
    for wanted in "Pressure is steady.", '"document"', '"tool_reference"', "at Leith":
        assert wanted in results
    assert (events[-1]["result"], events[-1]["is_error"]) == (ANSWER, False)
    check_requests(server, calls, search=2)
    assert server.log().count("1 left out") == 3  # the PDF
