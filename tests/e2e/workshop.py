"""Makes each checkpoint and container once for the whole session, and runs ids through them."""

import hashlib
import json
import os

import numpy as np
from checkpoints import write_checkpoint
from recipes import RECIPES, VOCAB_SIZE
from small_tokenizer import write_tokenizer

EXACT = ("--experts", "exact", "--trunk", "exact")


def random_ids(count, seed=0):
    return np.random.default_rng(seed).integers(0, VOCAB_SIZE, count)


def ids_text(ids):
    return " ".join(str(int(each)) for each in ids).encode()


def digests(folder):
    """Each file's hash by its relative name; comparing two names the files that differ."""
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in folder.rglob("*")
        if path.is_file()
    }


def as_people_keep_it(checkpoint, parent, *, relative_links):
    """A copy with a space and an accent in its name, JSON saved on Windows, and linked shards."""
    folder = parent / "mon modèle"
    folder.mkdir()
    for path in checkpoint.iterdir():
        copy = folder / path.name
        if path.suffix == ".json":
            copy.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
        else:
            copy.symlink_to(os.path.relpath(path, folder) if relative_links else path)
    return folder


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def mean_kl(truth, logits):
    truth, model = log_softmax(truth), log_softmax(logits)
    return (np.exp(truth) * (truth - model)).sum(-1).mean()


class Workshop:
    """What it hands out is shared between tests: copy a folder before changing it."""

    def __init__(self, weir, folder):
        self.weir = weir
        self.folder = folder
        self.containers = {}

    def checkpoint(self, name):
        folder = self.folder / name
        if not folder.exists():
            write_tokenizer(write_checkpoint(folder, RECIPES[name]))
        return folder

    def container(self, source, *flags):
        """`source` is a recipe's name or a checkpoint's folder. It calibrates only if asked."""
        if (source, flags) not in self.containers:
            out = self.folder / f"{len(self.containers)}.weir"
            folder = self.checkpoint(source) if isinstance(source, str) else source
            self.weir("convert", folder, out, "--calibration", "off", *flags)
            self.containers[source, flags] = out
        return self.containers[source, flags]

    def logits(self, model, ids, *flags, timeout=300):
        out = self.folder / "logits"
        line = ("eval", model, "--ids", "-", "--logits", out, *flags)
        self.weir(*line, stdin=ids_text(ids), timeout=timeout)
        return np.fromfile(out, "<f4").reshape(len(ids), -1)

    def logits_and_routes(self, model, ids, *flags):
        """Routes are by layer: the experts in ascending order, and their weights."""
        out = self.folder / "routes"
        logits = self.logits(model, ids, "--routes", out, *flags)
        rows = [json.loads(line) for line in out.read_text().splitlines()]
        routes = {}
        for layer in {row["layer"] for row in rows}:
            own = sorted(
                (row for row in rows if row["layer"] == layer), key=lambda r: r["position"]
            )
            assert [row["position"] for row in own] == list(range(len(ids)))
            experts, weights = (
                np.array([row[key] for row in own]) for key in ("experts", "weights")
            )
            order = np.argsort(experts, axis=-1)
            routes[layer] = tuple(np.take_along_axis(x, order, -1) for x in (experts, weights))
        return logits, routes

    def continuation(self, model, ids, *flags):
        done = self.weir("run", model, "--ids", "-", *flags, stdin=ids_text(ids))
        return [int(word) for word in done.stdout.split()]
