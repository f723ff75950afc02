"""Writes .waste containers of random weights, with a float32 checkpoint of the same values."""

import json
import struct
import zlib

import numpy as np
from checkpoints import write_checkpoint
from recipes import Recipe
from tensors import read_file

GROUP, RUN, ROW_BLOCK = 128, 8, 64
F32, Q8G, Q4G, Q3G = 0, 2, 3, 7
BITS = {Q8G: 8, Q4G: 4, Q3G: 3}
KERNEL = "vision_tower.patch_embed.proj.weight"


def pack_bits(fields, bits):
    """Each row's fields, lowest bit first."""
    planes = fields[..., None] >> np.arange(bits) & 1
    return np.packbits(planes.reshape(*fields.shape[:-1], -1).astype("u1"), -1, bitorder="little")


def quantise(values, fmt):
    """The bytes of the values and of the scales, and the numbers that they stand for."""
    bits, length = BITS[fmt], values.shape[-1]
    rows = np.pad(values.reshape(-1, length), ((0, 0), (0, -length % GROUP)))
    groups, top = rows.reshape(len(rows), -1, GROUP), 2 ** (bits - 1)
    scales = np.maximum(np.abs(groups).max(-1, keepdims=True) / (top - 1), 1e-7).astype("<f2")
    levels = np.clip(np.round(groups / scales), -top, top - 1).astype(int)
    packed = pack_bits((levels if fmt == Q8G else levels + top).reshape(rows.shape), bits)
    packed = np.pad(packed, ((0, 0), (0, int(fmt == Q3G))))
    meant = (levels * scales.astype("<f4")).reshape(rows.shape)[:, :length]
    return packed.tobytes(), scales.tobytes(), meant.reshape(values.shape)


class Writer:
    def __init__(self, folder, stages, entries):
        self.folder, self.stages, self.entries = folder, stages, entries
        self.index_bits = 6 if (stages, entries) == (4, 64) else 8
        self.random = np.random.default_rng(0)
        self.trunk, self.books = bytearray(b"odd"), bytearray()  # so that nothing is aligned
        self.entries_of_trunk, self.layers, self.meant = [], {}, {}

    def add_tensor(self, name, values, fmt):
        entry = {"name": name, "fmt": fmt, "shape": values.shape, "off": len(self.trunk)}
        if fmt == F32:
            self.trunk += values.astype("<f4").tobytes()
        else:
            packed, scales, values = quantise(values, fmt)
            entry |= {"group": GROUP, "scale_off": len(self.trunk) + len(packed)}
            self.trunk += packed + scales
        self.entries_of_trunk.append(entry | {"bytes": len(self.trunk) - entry["off"]})
        return values

    def add_books(self):
        """Gives their base, and [matrix][stage][256][8] with zeros past the entries."""
        books = self.random.normal(0, 1, (3, self.stages, self.entries, RUN)).astype("<f2")
        base = len(self.books) // (16 + 16 * self.entries)
        for number, book in enumerate(books.reshape(-1, self.entries, RUN), base):
            self.books += struct.pack("<4sHBBII", b"WCBK", number, 4, RUN, self.entries, 0)
            self.books += book.tobytes()
        return base, np.pad(books.astype("<f4"), ((0, 0), (0, 0), (0, 256 - self.entries), (0, 0)))

    def random_matrix(self, rows, columns, books):
        """Indices take every value that their bits allow, so some lie past a short book."""
        shape = (rows + -rows % ROW_BLOCK, columns // RUN, self.stages)
        indices = self.random.integers(0, min(2**self.index_bits, self.entries + 2), shape)
        indices[rows:] = 0
        scales = self.random.uniform(0.5, 1.5, rows) / np.sqrt(columns * self.stages)
        scales = scales.astype("<f2")
        runs = sum(books[stage][indices[:rows, :, stage]] for stage in range(self.stages))
        blocks = indices.reshape(-1, ROW_BLOCK, *shape[1:]).transpose(0, 2, 1, 3)
        codes = pack_bits(blocks, self.index_bits).tobytes()
        return codes, scales.tobytes(), runs.reshape(rows, columns) * scales[:, None]

    def add_bank(self, layer, scope, n_experts, hidden, width):
        base, books = self.add_books()
        bank, fmt = b"", 8 if self.index_bits == 6 else 5 if self.stages == 2 else 4
        shapes = {"w1": (hidden, width), "w3": (hidden, width), "w2": (width, hidden)}
        for expert in range(n_experts):
            body, all_scales, offsets = b"", b"", [48]
            for (name, shape), own in zip(shapes.items(), books, strict=True):
                codes, scales, meant = self.random_matrix(*shape, own)
                self.meant[f"{scope}.{expert}.{name}.weight"] = "F32", meant
                body, all_scales = body + codes, all_scales + scales
                offsets.append(48 + len(body))
            body += all_scales
            n_blocks = -(-(48 + len(body)) // 4096)
            fields = b"WEXP", layer, expert, fmt, base, n_blocks, *offsets, zlib.crc32(body)
            bank += (struct.pack("<4sHHBxH4x6I8x", *fields) + body).ljust(n_blocks * 4096, b"\0")
        name = f"experts-L{layer}.bin"
        (self.folder / name).write_bytes(bank)
        self.layers[layer] = {
            "file": name,
            "experts": n_experts,
            "bytes": len(bank),
            "codebook_base": base,
        }

    def finish(self, config):
        (self.folder / "trunk.bin").write_bytes(self.trunk)
        (self.folder / "codebooks.bin").write_bytes(self.books)
        outer = {key: value for key, value in config.items() if key != "text_config"}
        hoisted = config | {"architectures": ["KimiLinearForCausalLM"]}
        if "text_config" in config:
            outer["architectures"] = ["KimiK3ForConditionalGeneration"]
            hoisted = config["text_config"] | {"_outer": outer}
        sizes = {"stages": self.stages, "entries": self.entries, "index_bits": self.index_bits}
        manifest = {
            "format_version": 0,
            "tensor_prefix": "language_model." * ("text_config" in config),
            "config": hoisted,
            "expert_quant": sizes | {"vec_dim": RUN, "index_block": ROW_BLOCK},
            "layers": self.layers,
            "trunk": self.entries_of_trunk,
        }
        (self.folder / "manifest.json").write_text(json.dumps(manifest))


def write_waste(folder, source, fmt=Q4G, stages=3, entries=256, repaired=False):
    """Quantises every tensor of a checkpoint's trunk, however small, and draws new experts.
    Returns the container and its twin."""
    container = folder / "model.waste"
    container.mkdir(parents=True)
    writer, config = (
        Writer(container, stages, entries),
        json.loads((source / "config.json").read_text()),
    )
    scopes = set()
    for shard in sorted(source.glob("*.safetensors")):
        for name, values in read_file(shard).items():
            if ".experts." in name:
                scopes.add(name[: name.index(".experts.")] + ".experts")
                continue
            stored = values.reshape(len(values), -1) if repaired and name == KERNEL else values
            writer.meant[name] = "F32", writer.add_tensor(name, stored, fmt).reshape(values.shape)
    text = config.get("text_config", config)
    width = text.get("routed_expert_hidden_size", text["hidden_size"])
    for scope in sorted(scopes, reverse=True):  # bases need not rise with the layer
        layer = int(scope.split(".")[-3])
        writer.add_bank(layer, scope, text["num_experts"], text["moe_intermediate_size"], width)
    writer.finish(config)
    twin = write_checkpoint(folder / "twin", Recipe(config), writer.meant)
    if "vision_config" in config:
        published = (source / "preprocessor_config.json").read_text()
        (twin / "preprocessor_config.json").write_text(published)
        vision = config["vision_config"] | json.loads(published)["media_proc_cfg"]
        (container / "vision.json").write_text(json.dumps(vision))
    return container, twin
