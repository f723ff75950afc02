"""What the tests of downloads share."""

import contextlib
import itertools
import json
import time
from dataclasses import replace

from workshop import digests


def saved(folder):
    return {name: (folder / name).read_bytes() for name in digests(folder)}


def without_provenance(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    kept = {key: manifest[key] for key in manifest.keys() - {"crc32c", "source", "revision"}}
    return digests(folder) | {"manifest.json": kept}


def on_weights(change, times=None, beyond=0, name=""):
    """Tampers with the first `times` reads of weights from byte `beyond` on, or with all."""
    counter = itertools.count()

    def tamper(request, reply):
        if request.reads_weights and request.range[0] >= beyond and name in request.path:
            return change(reply) if times is None or next(counter) < times else None
        return None

    return tamper


def leave_alone(*_):
    return None


def flipped(reply, at=None):
    """Flips the lowest bit of a byte; by default of a weight, which stays finite."""
    body = bytearray(reply.body)
    body[len(body) // 8 * 4 if at is None else at] ^= 1
    return replace(reply, body=bytes(body))


@contextlib.contextmanager
def running(weir, hub, *args):
    """A pull that a failing test does not wait for."""
    with weir.start("pull", hub.repo, *args, env=hub.environment()) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition, process=None):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        assert not process or process.poll() is None
        time.sleep(0.002)
