"""Runs `weir serve` on a free port of loopback, and talks to it."""

import functools
import http.client
import json
import signal
import socket
import subprocess
import tempfile
import time
import urllib.parse
from pathlib import Path

from program import UNDER_WINE, Program

HOLD, FAIL = -1, -2  # in a script; see scripted.c
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"
EMBEDDINGS = "/v1/embeddings"
PATIENCE = 200  # seconds
# Wine passes on no other signal than Ctrl-C.
STOP = signal.SIGINT if UNDER_WINE else signal.SIGTERM


def eventually(condition):
    """Waits for a true value, and returns it."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def events(reply):
    """The data of each server-sent event in an http.client response, as it comes."""
    for line in reply:
        if line.startswith(b"data: {"):
            yield json.loads(line[6:].decode())


class Server:
    """`with Server(weir, model, *flags) as server`: at the end it must exit cleanly on SIGTERM."""

    def __init__(self, weir, model, *flags, env=None):
        self.model = model
        self.folder = tempfile.TemporaryDirectory()
        self.log_path = Path(self.folder.name, "log")
        self.sockets = []
        with self.log_path.open("wb") as log:
            command = "serve", model, "--port", 0, "--threads", 1, *flags
            self.process = weir.start(*command, env=env, stdout=subprocess.PIPE, stderr=log)
        with self.process.stdout:
            self.url = self.process.stdout.readline().decode().strip()
        assert self.url, (self.process.wait(), self.log())
        self.port = urllib.parse.urlsplit(self.url).port

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self.folder:
            for client in ("openai", "anthropic"):
                if client in vars(self):
                    getattr(self, client).close()
            self.hang_up()
            self.stop()

    def stop(self):
        self.process.send_signal(STOP)
        try:
            assert self.process.wait(PATIENCE) == 0, self.log()[-5000:]
        finally:
            self.process.kill()

    def log(self):
        return self.log_path.read_text(errors="replace")

    def client_options(self):
        """The clients check each reply against their own types."""
        options = {"api_key": "unused", "max_retries": 0, "timeout": PATIENCE}
        return options | {"_strict_response_validation": True}

    @functools.cached_property
    def openai(self):
        import openai

        return openai.OpenAI(base_url=f"{self.url}/v1", **self.client_options())

    @functools.cached_property
    def anthropic(self):
        import anthropic

        return anthropic.Anthropic(base_url=self.url, **self.client_options())

    def connect(self):
        """It is closed by hang_up, or with the server."""
        self.sockets.append(socket.create_connection(("127.0.0.1", self.port), PATIENCE))
        return self.sockets[-1]

    def hang_up(self):
        while self.sockets:
            self.sockets.pop().close()

    def open(self, path, body=None, headers=None, method=None):
        """The response, once its headers have come. Closing it disconnects."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        try:
            connection.request(
                method or ("GET" if data is None else "POST"), path, data, headers or {}
            )
            return connection.getresponse()
        finally:
            if connection.sock:  # the response keeps it open
                connection.sock.close()

    def ask(self, path, body=None, status=200, **options):
        """The reply's JSON."""
        with self.open(path, body, **options) as reply:
            text = reply.read()
        assert reply.status == status, text
        return json.loads(text)

    def refusal(self, path, body=None, status=400, **options):
        return self.ask(path, body, status, **options)["error"]["message"]

    def status(self):
        return self.ask("/status")

    def wait_for(self, running, queued=0):
        eventually(lambda: ((s := self.status())["running"], s["queued"]) == (running, queued))


class ScriptedServer(Server):
    """Its model writes what `script` tells it to. `spell` turns a reply's parts into ids."""

    def __init__(self, weir, model, spell, *flags):
        self.spell = spell
        self.scripts = tempfile.TemporaryDirectory()
        self.script_path = Path(self.scripts.name, "script")
        self.hold = Path(self.scripts.name, "hold")
        program = Program(weir.path.parent / "tests/server/scripted", weir.home)
        env = {"WEIR_SCRIPT": str(self.script_path), "WEIR_HOLD": str(self.hold)}
        super().__init__(program, model, *flags, env=env)

    def __exit__(self, *exception):
        with self.scripts:
            super().__exit__(*exception)

    def script(self, ids):
        """Adds the ids of one reply."""
        with self.script_path.open("a") as file:
            print(*ids, file=file)

    def says(self, text="", thought=None, calls=()):
        """`thought` is None if the prompt opens none. A call is a name and its arguments."""
        self.script(self.spell(text, thought, calls))
