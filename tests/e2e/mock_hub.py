"""A Hugging Face hub on loopback, with a second server as its store of large files.

As on the real hub, a small file redirects within the hub and has git's id as its ETag. A large one
redirects to a signed address on another host, whose own ETag is not the file's SHA-256. An
address expires, and one that was asked for with a range serves that range alone. Both servers
also act as HTTP proxies to the two.
"""

import hashlib
import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

REPO = "owner/model"
MIB = 1 << 20


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None  # drop the connection after this many bytes of the body
    wait: object = None  # called before answering, while other requests go on


@dataclass
class Request:
    at_hub: bool
    method: str
    path: str
    query: dict
    token: str | None
    range: tuple | None  # first and last byte
    port: int  # the client's, which tells its connections apart
    proxied: bool

    @property
    def reads_weights(self):
        return not self.at_hub and self.method == "GET"

    @property
    def n_bytes(self):
        return self.range[1] + 1 - self.range[0]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        request = Request(
            self.headers["Host"] != urlsplit(hub.store_url).netloc,
            self.command,
            url.path,
            parse_qs(url.query),
            self.headers.get("Authorization"),
            wanted and (int(wanted[1]), int(wanted[2])),
            self.client_address[1],
            bool(url.scheme),
        )
        with hub.lock:
            hub.requests.append(request)
            reply = hub.answer(request)
            reply = hub.tamper(request, reply) or reply
        if reply.wait:
            reply.wait()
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


class Server(ThreadingHTTPServer):
    request_queue_size = 64


def is_large(name):
    return name.endswith((".safetensors", ".gguf"))


def header_bytes(shard):
    return 8 + int.from_bytes(shard[:8], "little")


class MockHub:
    def __init__(self, stubs):
        """`stubs` is a folder of programs that stand in for the system's."""
        self.stubs = stubs
        self.repo = REPO
        self.files = {}  # bytes, or anything with len(), slices and sha256()
        self.commit = "c0ffee" + "0" * 34
        self.history = {}  # earlier commits' files
        self.branches = {"main", "refs/pr/1"}
        self.token = None  # if set, the repository is gated
        self.revoked_token = None
        self.lists_blobs = True  # some mirrors list only names
        self.states_hashes = True
        self.signature = "1"  # changing it expires the addresses handed out
        self.binds = lambda request: request.range  # what else an address is signed for, or None
        self.tamper = lambda request, reply: None  # may return another reply
        self.requests = []
        self.hashes = {}
        self.lock = threading.Lock()
        self.servers = [Server(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.url, self.store_url = (f"http://127.0.0.1:{s.server_port}" for s in self.servers)
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def environment(self, **more):
        ours = {"HF_ENDPOINT": f"{self.url}/", "HF_HUB_OFFLINE": "", "no_proxy": "*"}
        return ours | {"PATH": f"{self.stubs}:/usr/bin:/bin"} | more

    def publish(self, folder, under=""):
        self.files = {under + path.name: path.read_bytes() for path in folder.iterdir()}

    def push(self, changes):
        """Moves the branches to a new commit, and returns the old one."""
        old, self.history[self.commit] = self.commit, self.files
        self.commit, self.files = f"{len(self.history):040x}", self.files | changes
        return old

    def expire_every(self, n_reads):
        """Expires all addresses after so many reads. Returns a growing list of the refused."""
        refused, served = [], itertools.count(1)

        def tamper(request, reply):
            address = request.path, request.query.get("signature")
            if request.reads_weights and reply.status == 403 and address not in refused:
                refused.append(address)
            if request.reads_weights and reply.status == 206 and next(served) % n_reads == 0:
                self.signature += "x"

        self.tamper = tamper
        return refused

    def bytes_asked(self):
        return sum(r.n_bytes for r in self.requests if r.reads_weights)

    def gave_weights(self):
        """Whether any request went past a shard's header."""
        return any(
            r.reads_weights and r.range[1] >= header_bytes(self.files[self.stored(r)[1]])
            for r in self.requests
        )

    def hash_of(self, name, data):
        if not self.states_hashes:
            return "none"
        if not isinstance(data, bytes):
            return data.sha256()
        if (name, data) not in self.hashes:
            blob = b"blob %d\0" % len(data)
            made = hashlib.sha256(data) if is_large(name) else hashlib.sha1(blob + data)
            self.hashes[name, data] = made.hexdigest()
        return self.hashes[name, data]

    def files_at(self, revision):
        is_current = revision in {*self.branches, self.commit}
        return self.files if is_current else self.history.get(revision)

    def stored(self, request):
        return unquote(request.path[1:]).split("/", 1)

    def answer(self, request):
        if not request.at_hub:
            if request.query.get("signature") != [self.signature]:
                return Reply(403)
            if request.query.get("only") not in (None, [str(self.binds(request))]):
                return Reply(403)
            commit, name = self.stored(request)
            etag = hashlib.sha256(name.encode()).hexdigest()
            return self.content(request, self.files_at(commit)[name], etag)
        if self.revoked_token and request.token == f"Bearer {self.revoked_token}":
            why = {"X-Error-Message": "Invalid credentials in Authorization header"}
            return Reply(401, headers=why)
        if match := re.fullmatch(f"/api/models/{self.repo}/revision/([^/]+)", request.path):
            return self.listing(unquote(match[1]))
        match = re.fullmatch(f"(/cached)?/{self.repo}/resolve/([0-9a-f]+)/(.+)", request.path)
        if not match:
            return Reply(401, headers={"X-Error-Message": "Invalid username or password."})
        if self.token and request.token != f"Bearer {self.token}":
            why = {"X-Error-Code": "GatedRepo", "X-Error-Message": "Access to it is restricted"}
            return Reply(403 if request.token else 401, headers=why)
        commit, name = match[2], unquote(match[3])
        data = (self.files_at(commit) or {}).get(name)
        if data is None:
            return Reply(404, headers={"X-Error-Code": "EntryNotFound"})
        etag = self.hash_of(name, data)
        if is_large(name):
            location = f"{self.store_url}/{commit}/{quote(name)}?signature={self.signature}"
            if bound := self.binds(request):
                location += f"&only={quote(str(bound))}"
            linked = {"X-Linked-Size": len(data), "X-Linked-Etag": f'"{etag}"'}
            return Reply(302, headers={"Location": location} | linked)
        if not match[1]:
            return Reply(307, b"Redirecting", {"Location": f"/cached{request.path}"})
        return self.content(request, data, etag)

    def sibling(self, name, data):
        entry, digest = {"rfilename": name}, self.hash_of(name, data)
        if not self.lists_blobs:
            return entry
        if not is_large(name):
            return entry | {"size": len(data), "blobId": digest}
        large = {"sha256": digest, "size": len(data), "pointerSize": 135}
        return entry | {"size": len(data), "blobId": "0" * 40, "lfs": large}

    def listing(self, revision):
        files = self.files_at(revision)
        if files is None:
            return Reply(404, headers={"X-Error-Message": f"Invalid rev id: {revision}"})
        siblings = [self.sibling(name, data) for name, data in files.items()]
        commit = revision if revision in self.history else self.commit
        return Reply(200, json.dumps({"sha": commit, "siblings": siblings}).encode())

    def content(self, request, data, etag):
        headers = {"ETag": f'"{etag}"'}
        if not request.range:
            whole = data if request.method == "GET" else b""
            return Reply(200, whole, headers | {"Content-Length": len(data)})
        first, last = request.range
        if last >= len(data):
            return Reply(416)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return Reply(206, data[first : last + 1], headers)
