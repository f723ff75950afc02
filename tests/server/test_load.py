"""Mixed requests from several clients, with disconnects and malformed bodies.

`make check-soak` sets WEIR_REQUESTS to 2,000. Under the sanitizers a leak fails the server's exit.
"""

import collections
import http.client
import json
import os
import random
import re
import shutil
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from agent_requests import later_requests
from checkpoints import write_checkpoint
from recipes import LLAMA, Recipe
from serving import CHAT, COMPLETIONS, RESPONSES, Server, eventually
from toy_models import image_base64
from workshop import EXACT

N_REQUESTS = int(os.environ.get("WEIR_REQUESTS", "100"))
MIB = 1 << 20
ODD_VALUES = [None, True, -1, 1e300, "", "\0", "text", [], [[]], {}, {"type": "text"}]
PROBE = {"prompt": "Probe", "max_tokens": 20, "seed": 1, "logprobs": 1}


def mutated(value, rng):
    """One value somewhere becomes an odd one."""
    if not isinstance(value, (dict, list)) or not value or rng.random() < 0.15:
        return rng.choice(ODD_VALUES)
    changed = value.copy()
    key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    changed[key] = mutated(value[key], rng)
    return changed


def large_schema(rng):
    """Its rules multiply: each anyOf doubles the ways in which an object can go on."""
    names = [f"p{i}" for i in range(rng.choice([16, 100, 400]))]
    pairs = [[{"required": [name]} for name in names[i : i + 2]] for i in range(0, 16, 2)]
    return {
        "type": "object",
        "properties": {name: {"type": "integer"} for name in names},
        "allOf": [{"anyOf": pair} for pair in pairs[: rng.randrange(1, 9)]],
    }


def costly_request(rng):
    """A small body that takes far more memory than its size: a schema, or a name many times."""
    name, n = "ab_c" * rng.choice([10, 60, 2500]), rng.choice([10, 100, 1000])
    call = {"id": "c", "type": "function", "function": {"name": name, "arguments": "{}"}}
    turns = [{"role": "user", "content": "hi"}, {"role": "assistant", "tool_calls": [call]}]
    tools = [{"type": "function", "name": f"f{i}", "parameters": {}} for i in range(n)]
    shape = {"type": "json_schema", "json_schema": {"name": "x", "schema": large_schema(rng)}}
    result = {"role": "tool", "tool_call_id": "c", "content": "x"}
    return rng.choice(
        [
            (COMPLETIONS, {"prompt": "hi", "response_format": shape}),
            (CHAT, {"messages": turns[:1], "response_format": shape}),
            (CHAT, {"messages": turns + [result] * n}),
            (
                RESPONSES,
                {"input": "hi", "tools": [{"type": "namespace", "name": name, "tools": tools}]},
            ),
            (COMPLETIONS, {"prompt": "hi", "logprobs": 20}),
        ]
    )


def some_request(rng):
    path, bodies = rng.choice(list(later_requests().items()))
    body = rng.choice(bodies)
    if rng.random() < 0.5:
        text = "".join(rng.choices("abc 水\n", k=rng.choice([5, 50, 500])))
        turns = [{"role": "user", "content": text}]
        body = {"messages": turns, "input": turns, "prompt": text}
        if rng.random() < 0.1:
            url = f"data:;base64,{image_base64(rng.randrange(1, 300), 200)}"
            turns[0]["content"] = [{"type": "image_url", "image_url": url}]
    if rng.random() < 0.15:
        path, body = costly_request(rng)
    if rng.random() < 0.3:
        body = mutated(body, rng)
    if isinstance(body, dict):
        n = rng.randrange(24)
        body |= {"max_tokens": n, "max_output_tokens": n, "stream": rng.random() < 0.5}
        if rng.random() < 0.03:
            body["padding"] = rng.choice(["x " * MIB, [{}] * 50_000])
    data = json.dumps(body).encode()
    if rng.random() < 0.1:
        at = rng.randrange(len(data))
        data = data[:at] + rng.choice([b"", rng.randbytes(3) + data[at:]])
    return path, data


def leave_early(server, path, data, rng):
    head = f"POST {path} HTTP/1.1\r\nContent-Length: {len(data)}\r\n\r\n".encode()
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        if rng.random() < 0.5:  # with a reset
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if rng.random() < 0.3:
            connection.sendall((head + data)[: rng.randrange(len(head + data))])
            return
        connection.sendall(head + data)
        if rng.random() < 0.6:
            connection.recv(1)


def visit(server, seed):
    rng = random.Random(seed)
    path, data = some_request(rng)
    if rng.random() < 0.25:
        leave_early(server, path, data, rng)
        return "left"
    with server.open(path, data) as reply:
        try:
            text = reply.read().decode()
        except http.client.IncompleteRead as cut:
            pytest.fail(f"request {seed} failed after its headers: {cut.partial}")
    assert reply.status in (200, 400, 413, 429), (seed, text)
    is_stream = reply.headers["Content-Type"] == "text/event-stream"
    for each in re.findall(r"^data: (\{.*)$", text, re.MULTILINE) if is_stream else [text]:
        assert bool(json.loads(each).get("error")) == (reply.status != 200), (seed, text)
    return reply.status


def peak_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


@pytest.mark.plain
@pytest.mark.skipif(not Path("/proc/self").exists(), reason="reads /proc")
def test_constraints_on_a_real_vocabulary_fit_the_budget(weir, workshop, shared, tmp_path):
    sizes = {"vocab_size": 163840, "hidden_size": 32, "num_hidden_layers": 1}
    folder = write_checkpoint(tmp_path / "wide", Recipe(LLAMA | sizes))
    for name in "tiktoken.model", "tokenizer_config.json":
        shutil.copyfile(shared(f"published/kimi-k3/{name}"), folder / name)
    model = workshop.container(folder, *EXACT)
    budget = weir.plan(model, "--threads", 1)["resident_bytes"]
    body = {"prompt": "a", "max_tokens": 2, "response_format": {"type": "json_object"}}
    with Server(weir, model, "--budget", budget) as server, ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda _: server.ask(COMPLETIONS, body), range(16)))
        assert peak_bytes(server) <= budget


@pytest.mark.parametrize("spare", [pytest.param(0, marks=pytest.mark.plain), 24 * MIB])
def test_mixed_requests(weir, k3_model, spare):
    flags = "--ctx", 2048, "--threads", 1
    budget = weir.plan(k3_model, *flags)["floor_bytes"] + spare
    with Server(
        weir, k3_model, *flags, "--budget", budget, "--parallel", 4, "--queue", 8
    ) as server:
        proc = Path(f"/proc/{server.process.pid}")

        def threads_and_files():
            return [len(list(proc.glob(f"{kind}/*"))) for kind in ("task", "fd")]

        at_rest = threads_and_files()
        before = server.ask(COMPLETIONS, PROBE)["choices"]
        with ThreadPoolExecutor(10) as pool:
            seen = collections.Counter(pool.map(lambda s: visit(server, s), range(N_REQUESTS)))
        server.wait_for(running=0)
        assert server.ask(COMPLETIONS, PROBE)["choices"] == before
        assert min(seen[200], seen[400], seen["left"]) >= N_REQUESTS / 10, seen
        eventually(lambda: threads_and_files() == at_rest)
        print(f"\n{dict(seen)}")
        if proc.exists() and b"san_init" not in weir.path.read_bytes():
            peak = peak_bytes(server)
            print(f"peak {peak / MIB:.1f} MiB of {budget / MIB:.1f}")
            assert peak <= budget
