"""A Hugging Face hub on loopback, with a second server as its store of large files.

As on the real hub, a small file redirects within the hub, and a large one to a signed address on
another host.
"""

import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

REPO = "owner/model"


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None  # drop the connection after this many bytes of the body


@dataclass
class Request:
    at_hub: bool
    method: str
    path: str
    query: dict
    token: str | None
    range: tuple | None  # first and last byte
    port: int  # the client's, which tells its connections apart

    @property
    def reads_weights(self):
        return not self.at_hub and self.method == "GET"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        request = Request(
            self.server is hub.servers[0],
            self.command,
            url.path,
            parse_qs(url.query),
            self.headers.get("Authorization"),
            wanted and (int(wanted[1]), int(wanted[2])),
            self.client_address[1],
        )
        with hub.lock:
            hub.requests.append(request)
            reply = hub.answer(request)
            reply = hub.tamper(request, reply) or reply
        self.send_response(reply.status)
        for name, value in ({"Content-Length": len(reply.body)} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(reply.body[: reply.cut_at])
        self.close_connection = reply.cut_at is not None

    do_HEAD = do_GET

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def log_message(self, *_):
        pass


class MockHub:
    def __init__(self):
        self.files = {}
        self.commit = "c0ffee" + "0" * 34
        self.branches = {"main", "refs/pr/1"}
        self.token = None  # if set, the repository is gated
        self.lists_sizes = True
        self.signature = "1"  # changing it expires the addresses handed out
        self.tamper = lambda request, reply: None  # may return another reply
        self.requests = []
        self.lock = threading.Lock()
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.url, self.store_url = (f"http://127.0.0.1:{s.server_port}" for s in self.servers)
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def publish(self, folder):
        self.files = {path.name: path.read_bytes() for path in folder.iterdir()}

    def answer(self, request):
        if not request.at_hub:
            signed = request.query.get("signature") == [self.signature]
            return self.content(request, unquote(request.path[1:])) if signed else Reply(403)
        if self.token and request.token != f"Bearer {self.token}":
            return Reply(401, headers={"X-Error-Message": "Access to this model is restricted"})
        if match := re.fullmatch(f"/api/models/{REPO}/revision/([^/]+)", request.path):
            return self.listing(unquote(match[1]))
        match = re.fullmatch(f"(/cached)?/{REPO}/resolve/{self.commit}/(.+)", request.path)
        name = match and unquote(match[2])
        if name not in self.files:
            return Reply(404)
        if name.endswith(".safetensors"):
            location = f"{self.store_url}/{quote(name)}?signature={self.signature}"
            return Reply(
                302, headers={"Location": location, "X-Linked-Size": len(self.files[name])}
            )
        if not match[1]:
            return Reply(307, b"Redirecting", {"Location": f"/cached{request.path}"})
        return self.content(request, name)

    def listing(self, revision):
        if revision not in {*self.branches, self.commit}:
            return Reply(404, headers={"X-Error-Message": f"Invalid rev id: {revision}"})
        siblings = [
            {"rfilename": name} | ({"size": len(data)} if self.lists_sizes else {})
            for name, data in self.files.items()
        ]
        return Reply(200, json.dumps({"sha": self.commit, "siblings": siblings}).encode())

    def content(self, request, name):
        data = self.files[name]
        headers = {"ETag": f'"{hashlib.sha256(data[:4096]).hexdigest()}"'}
        if not request.range:
            return Reply(200, data, headers)
        first, last = request.range
        if last >= len(data):
            return Reply(416)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return Reply(206, data[first : last + 1], headers)
