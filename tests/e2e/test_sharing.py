"""A container travels by BitTorrent, between two programs on loopback that know only each other."""

import shutil
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pulling import wait_for
from workshop import digests

pytestmark = pytest.mark.plain

ISOLATED = [
    "--no-conf",
    "--enable-dht=false",
    "--enable-dht6=false",
    "--bt-enable-lpd=false",
    "--enable-peer-exchange=false",
    "--disable-ipv6",
    "--interface=127.0.0.1",
    "--no-proxy=127.0.0.1",
    "--check-integrity",
    "--quiet",
]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Tracker(BaseHTTPRequestHandler):
    """Tells all but the seeder where the seeder is."""

    def do_GET(self):
        port = self.server.seeder_port
        is_seeder = f"port={port}" in self.path
        peers = b"" if is_seeder else socket.inet_aton("127.0.0.1") + port.to_bytes(2, "big")
        body = b"d8:intervali1e5:peers%d:%se" % (len(peers), peers)
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)
        self.server.has_seeder |= is_seeder

    def log_message(self, *_):
        pass


@pytest.fixture
def tracker():
    with ThreadingHTTPServer(("127.0.0.1", 0), Tracker) as server:
        server.seeder_port, server.has_seeder = free_port(), False
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_seed_fetch_verify_and_repair(weir, workshop, tool, tracker, tmp_path):
    def make_torrent(container, name):
        folder = shutil.copytree(container, tmp_path / name / "k3.weir")
        announce = f"http://127.0.0.1:{tracker.server_port}/announce"
        torrent = tmp_path / f"{name}.torrent"
        line = [tool("mktorrent"), "-d", "-l", "16", "-a", announce, "-o", torrent, folder]
        subprocess.run(line, check=True, capture_output=True)
        return torrent

    def aria2c(folder, port, *flags):
        where = [f"--dir={tmp_path / folder}", f"--listen-port={port}"]
        return [tool("aria2c"), *ISOLATED, *where, *flags, torrent]

    def fetch():
        subprocess.run(aria2c("fetched", free_port(), "--seed-time=0"), check=True, timeout=120)
        assert weir("verify", copy, "--list").stdout == b""
        assert digests(copy) == digests(original)

    original, copy = workshop.container("k3"), tmp_path / "fetched/k3.weir"
    torrent = make_torrent(original, "seeded")
    again = make_torrent(workshop.container("k3", "--jobs", 1), "converted again")
    assert again.read_bytes() == torrent.read_bytes()

    with subprocess.Popen(aria2c("seeded", tracker.seeder_port, "--seed-ratio=0.0")) as seeder:
        try:
            wait_for(lambda: tracker.has_seeder, seeder)
            fetch()
            flawed = ["experts-001.safetensors", "tokenizer.json", "trunk-002.safetensors"]
            flipped, missing, short = (copy / name for name in flawed)
            flipped.write_bytes(flipped.read_bytes()[:-1] + b"\1")
            missing.unlink()
            short.write_bytes(short.read_bytes()[:-1])
            assert (
                sorted(weir("verify", copy, "--list", status=1).stdout.decode().split()) == flawed
            )
            fetch()
        finally:
            seeder.kill()
