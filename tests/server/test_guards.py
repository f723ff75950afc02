"""Who may ask, what is refused and how, and what is forgiven."""

import contextlib
import http.client
import json
import select
import socket

import anthropic
import openai
import pytest
from agent_requests import PIXEL
from dialects import DIALECTS, Chat, Messages
from serving import CHAT, COMPLETIONS, MESSAGES, RESPONSES, Server, eventually

TURNS = [{"role": "user", "content": "Hi"}]
BODY = {"messages": TURNS, "input": TURNS, "prompt": "Hi", "max_tokens": 1, "max_output_tokens": 1}
KEY = {"Authorization": "Bearer sesame"}
PAGE = "https://page.example"


@pytest.fixture(scope="module")
def guarded(weir, k3_model):
    flags = "--allow-host", "box.example", "--allow-origin", PAGE, "--max-body", "64K"
    with Server(weir, k3_model, *flags, env={"WEIR_API_KEY": " sesame\r\n"}) as server:
        yield server


def status_of(server, path, body=None, **options):
    with server.open(path, body, **options) as reply:
        return reply.status


def test_the_key(guarded):
    for dialect in DIALECTS:
        with pytest.raises((openai.AuthenticationError, anthropic.AuthenticationError)):
            dialect(guarded).ask("Hi", n=1)
    for client in guarded.openai, guarded.anthropic:
        assert client.with_options(api_key="sesame").models.list().data
    for wrong in "Bearer sesam", "Bearer sesamesesame", "Bearer ", "sesame", "Basic sesame":
        assert status_of(guarded, CHAT, BODY, headers={"Authorization": wrong}) == 401
    assert status_of(guarded, "/status", headers={"X-Api-Key": "sesame "}) == 200
    paths = "/", "/health", "/status", "/metrics", "/v1/models", "/nothing"
    assert [status_of(guarded, path) for path in paths] == [200, 200, 401, 401, 401, 401]
    assert "sesame" not in guarded.log()


def test_the_host(guarded):
    for host in "localhost", "LOCALHOST.:80", "127.0.0.1:1", "[::1]:8000", "box.example:443":
        assert status_of(guarded, "/health", headers={"Host": host}) == 200
    for host in "page.example", "localhost.page.example", "127.0.0.1.page.example", "[::1", "":
        message = guarded.refusal(CHAT, BODY, 403, headers=KEY | {"Host": host})
        assert "--allow-host" in message


def test_the_origin(guarded):
    for origin in "null", "http://localhost:1", f"{PAGE}.other.example", f"{guarded.url}0":
        for method in "POST", "OPTIONS":
            with guarded.open(CHAT, BODY, KEY | {"Origin": origin}, method) as reply:
                assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (403, None)
    for origin, allowed in (guarded.url, None), (PAGE, PAGE):
        with guarded.open(CHAT, BODY | {"stream": True}, KEY | {"Origin": origin}) as reply:
            assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (200, allowed)
    asked = {"Origin": PAGE, "Access-Control-Request-Headers": "authorization, x-stainless-os"}
    with guarded.open(CHAT, None, asked, "OPTIONS") as reply:
        assert (reply.status, reply.headers["Access-Control-Allow-Methods"]) == (204, "POST")
        assert "x-stainless-os" in reply.headers["Access-Control-Allow-Headers"]


def test_the_page_has_a_policy(real):
    with real.open("/") as reply:
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
        assert reply.read().lower().startswith(b"<!doctype html>")


def test_listening(weir, real):
    assert real.url.startswith("http://127.0.0.1:")
    assert "warning" not in real.log()
    assert "choose another --port" in weir.error("serve", real.model, "--port", real.port)
    assert "65535" in weir.error("serve", real.model, "--port", 70000, status=2)
    assert "empty" in weir.error("serve", real.model, "--api-key", "", status=2)
    for key, cause in ("\n", "is blank"), ("one\ntwo\n", "several lines"):
        assert cause in weir.error("serve", real.model, env={"WEIR_API_KEY": key}, status=(1, 2))
    # The load fails, so nothing is ever served on other interfaces.
    exposed = "serve", real.model, "--host", "0.0.0.0", "--port", 0, "--budget", "1M"
    assert "no API key" in weir.error(*exposed)
    assert "no API key" not in weir.error(*exposed, "--api-key", "sesame")


def test_routes(real):
    assert real.ask("/v1/moderations", BODY, 404)["error"]["code"] == "unknown_url"
    other = real.ask("/v1/files", status=404, headers={"anthropic-version": "2023-06-01"})
    assert (other["type"], other["error"]["type"]) == ("error", "not_found_error")
    assert (status_of(real, CHAT), status_of(real, "/health", BODY)) == (405, 405)
    for path in "/chat/completions", "/v1/v1/messages", "/v1//responses/":
        assert status_of(real, path, BODY) == 200
    assert status_of(real, "/health", method="HEAD") == 200


def test_limits(guarded, real):
    big = json.dumps(BODY | {"padding": "x" * 100_000}).encode()
    for body in big, big * 100, iter([big[:50_000], big[50_000:]]):
        assert "--max-body" in guarded.refusal(CHAT, body, 413, headers=KEY)
    promised = KEY | {"Content-Length": str(1 << 50)}
    assert guarded.ask(MESSAGES, b"", 413, headers=promised)["error"]["type"] == "request_too_large"
    assert "128 levels" in real.refusal(CHAT, b'{"a":' + b"[" * 100_000)
    assert "values" in real.refusal(CHAT, b'{"a":[' + b"0," * (1 << 20), 413)
    assert "plain JSON" in real.refusal(CHAT, BODY, 415, headers={"Content-Encoding": "zstd"})
    image = Chat(real).image("", PIXEL)
    assert "at most 100 images" in real.refusal(
        CHAT, {"messages": [image | {"content": image["content"] * 101}]}
    )


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


def test_a_request_that_trickles_in_is_dropped(weir, qwen_model):
    def is_dropped(connection):
        """Each call sends a byte, far more often than the idle timeout asks."""
        with contextlib.suppress(ConnectionError):
            connection.send(b" ")
        return select.select([connection], [], [], 0.1)[0] and is_closed(connection)

    rest = "HTTP/1.1\r\nContent-Length: 99999\r\n\r\n"
    starts = ["GET / HTTP/1.1\r\nName: a", f"GET /health {rest}", f"POST {CHAT} {rest}"]
    with Server(weir, qwen_model, "--idle-timeout", 1) as server:
        used = http.client.HTTPConnection("127.0.0.1", server.port)
        used.request("GET", "/health")
        assert used.getresponse().read()
        server.sockets.append(used.sock)
        slow = [used.sock, *(server.connect() for _ in starts)]
        for connection, start in zip(slow, [starts[0], *starts], strict=True):
            connection.sendall(start.encode())
        eventually(lambda: all([is_dropped(connection) for connection in slow]))  # noqa: C419


def test_idle_and_surplus_connections(weir, qwen_model):
    with Server(weir, qwen_model, "--idle-timeout", 1) as server:
        stalled = server.connect()
        stalled.sendall(f"POST {CHAT} HTTP/1.1\r\nContent-Length: 9\r\n\r\n{{".encode())
        assert is_closed(server.connect())
        assert is_closed(stalled)
    with Server(weir, qwen_model, "--parallel", 1, "--queue", 0, "--idle-timeout", 999) as server:
        for _ in range(1 + 256):
            served = server.connect()
        served.sendall(b"GET /health HTTP/1.1\r\n\r\n")
        assert served.recv(12) == b"HTTP/1.1 200"
        assert is_closed(server.connect())


def test_no_url_is_fetched_and_no_file_read(real, tmp_path):
    (tmp_path / "a.png").write_bytes(b"secret")
    with socket.create_server(("127.0.0.1", 0)) as mock:
        own = f"http://127.0.0.1:{mock.getsockname()[1]}/a.png"
        for url in own, (tmp_path / "a.png").as_uri(), str(tmp_path / "a.png"):
            parts = {
                CHAT: {"type": "image_url", "image_url": {"url": url}},
                RESPONSES: {"type": "input_image", "image_url": url},
                MESSAGES: {"type": "image", "source": {"type": "url", "url": url}},
            }
            for path, part in parts.items():
                turns = [{"role": "user", "content": [part]}]
                assert "fetches no URLs" in real.refusal(path, {"messages": turns, "input": turns})
        assert not select.select([mock], [], [], 0)[0]


def test_bad_images(real, weir, qwen_model):
    for data, cause in ("!!!", "base64"), ("AAAA", "image 1"), (PIXEL[:60], "image 1"):
        with pytest.raises(anthropic.BadRequestError, match=cause):
            Messages(real).ask([Messages(real).image("", data)], n=1)
    with Server(weir, qwen_model) as server:
        assert "images" in server.refusal(CHAT, {"messages": [Chat(server).image("", PIXEL)]})


@pytest.mark.parametrize(
    ("path", "fields", "named"),
    [
        (CHAT, {"n": 2}, "n must be 1"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": [{"role": "king", "content": ""}]}, "king"),
        (CHAT, {"temperature": "hot"}, "temperature"),
        (CHAT, {"top_p": 2}, "top_p"),
        (CHAT, {"max_tokens": -3}, "max_tokens"),
        (CHAT, {"top_logprobs": 21}, "top_logprobs"),
        (CHAT, {"logit_bias": {"99999": 1}}, "logit_bias"),
        (CHAT, {"stop": [1]}, "stop"),
        (CHAT, {"stop": ["x" * 2000]}, "stop"),
        (CHAT, {"functions": [{"name": "f"}]}, "functions"),
        (CHAT, {"tool_choice": {"type": "function", "function": {"name": "lost"}}}, "lost"),
        (CHAT, {"grammar": 'root ::= "a"'}, "grammar"),
        (CHAT, {"guided_regex": "a+"}, "guided_regex"),
        (CHAT, {"guided_json": "{"}, "guided_json"),
        (CHAT, {"guided_json": {"const": 1}, "json_schema": {"const": 2}}, "second schema"),
        (CHAT, {"response_format": {"type": "structural_tag"}}, "structural_tag"),
        (RESPONSES, {"structured_outputs": {"choice": ["a"]}}, "choice"),
        (COMPLETIONS, {"guided_choice": ["a"]}, "guided_choice"),
        (COMPLETIONS, {"prompt": ["a", "b"]}, "prompt"),
        (COMPLETIONS, {"prompt": [99999]}, "vocabulary"),
        (COMPLETIONS, {"prompt": ""}, "empty"),
        (COMPLETIONS, {"echo": True}, "echo"),
        (COMPLETIONS, {"suffix": "x"}, "suffix"),
        (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "x"}]}, "item_reference"),
        (
            RESPONSES,
            {"input": [{"role": "user", "content": [{"type": "input_file"}]}]},
            "base64",
        ),
        (RESPONSES, {"tools": [{"type": "web_search"}]}, "web_search"),
        (MESSAGES, {"tools": [{"type": "web_search_20250305", "name": "s"}]}, "web_search"),
        (MESSAGES, {"tool_choice": {"type": "tool", "name": "lost"}}, "lost"),
        (MESSAGES, {"messages": [{"role": "user", "content": [{"type": "audio"}]}]}, "audio"),
    ],
)
def test_what_would_be_wrong_is_refused_by_name(real, path, fields, named):
    reply = real.ask(path, BODY | fields, 400)
    assert named in reply["error"]["message"]
    assert reply["error"]["type"] == "invalid_request_error"
    if path == MESSAGES:
        assert reply["type"] == "error"
    else:
        assert set(reply["error"]) == {"message", "type", "param", "code"}


def test_bodies_as_clients_really_send_them(real):
    for body in b"", b"[]", b"{", b'{"prompt": "\xff"}', b'{"prompt": "a"} x', b'{"prompt": "\\':
        assert "JSON" in real.refusal(COMPLETIONS, body)

    def size(body):
        return real.ask(COMPLETIONS, body)["usage"]["prompt_tokens"]

    assert size(b'\xef\xbb\xbf{"prompt": "ab",\r\n"max_tokens": 1.0, "stop": null, "n": 1}') == 2
    assert size(rb'{"max_tokens": 1, "prompt": "\ud83c\udf0a\ud83c\\ud83c\udf0a"}') == 4 + 3 + 6 + 3
    assert size(iter([b'{"prompt": "a', b'b", "max_tokens": 1, "unheard_of": {}}'])) == 2


def test_the_log_gives_reasons_and_holds_no_prompt(weir, qwen_model):
    with Server(weir, qwen_model) as server:
        server.ask(f"{CHAT}?q=secret", BODY | {"messages": [{"role": "user", "content": "secret"}]})
        assert "secret" in server.refusal(CHAT, {"messages": [{"role": "secret"}]})
        assert "secret" in server.refusal(CHAT, b"secret")
        server.refusal("/secret", BODY, 404)
        assert "secret" in server.refusal(RESPONSES, BODY | {"tools": [{"type": "secret"}]})
        assert "secret" in server.refusal(CHAT, BODY | {"json_schema": {"$ref": "#/secret"}})
        server.refusal(f"{MESSAGES}/count_tokens", BODY | {"top_p": 7})
        server.refusal("/status", status=403, headers={"Host": "secret.example"})
        server.stop()
        for line in [
            "400 /v1/chat/completions | the body is not JSON",
            "400 /v1/chat/completions | a message, tool, schema or image",
            '400 /v1/responses | tools of type "" are not supported',
            "400 /v1/messages/count_tokens | top_p must be a number from 0 to 1",
            "403 /status | the Host header",
            "404 (unknown route) | there is no such route",
        ]:
            assert line in server.log()
        assert "200 /v1/chat/completions | prompt" in server.log()
        assert "secret" not in server.log()
