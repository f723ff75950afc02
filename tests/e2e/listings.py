"""The real models' repositories for the mock hub, from the configs and the lists of tensors in
../shared/published. Their shards have true headers, and no true weights."""

import itertools
import json
import re
from dataclasses import dataclass

from generated import as_files, k3_projector, k3_tower, weights
from small_tokenizer import byte_vocabulary

FP8_TABLE = {
    "quant_method": "fp8",
    "activation_scheme": "dynamic",
    "weight_block_size": [128, 128],
    "modules_to_convert": ["ple.ple_embedding.ngram_embedding"],
}


def numbers(ranges):
    """0-2,6 is 0, 1, 2 and 6."""
    ends = (part.split("-") for part in ranges.split(","))
    return [n for each in ends for n in range(int(each[0]), int(each[-1]) + 1)]


def spelled_out(pattern):
    parts = re.split(r"\{(.*?)\}", pattern)
    choices = [map(str, numbers(part)) if i % 2 else [part] for i, part in enumerate(parts)]
    return ["".join(each) for each in itertools.product(*choices)]


def layers_with(name, text):
    if ".ple." in name:
        return [layer - 1 for layer in text["ple_layer_ids"]]
    layers = range(text["num_hidden_layers"])
    if "linear_num_key_heads" not in text or not re.search(r"\.(linear|self)_attn\.", name):
        return layers
    is_linear = ".linear_attn." in name
    return [n for n in layers if (text["layer_types"][n] == "linear_attention") == is_linear]


def with_ranges(name, count, layers):
    """{l} stands for each layer, and {e} or {s} for as many numbers as the count leaves."""
    if "{l}" in name:
        name, count = name.replace("{l}", f"{{{layers}}}"), count // len(numbers(layers))
    return re.sub(r"\{[es]\}", f"{{0-{count - 1}}}", name)


def read_list(path, text):
    """The lists have three layouts, which the number of columns tells apart."""
    tensors = {}
    for line in path.read_text().splitlines():
        match line.split():
            case ["#" | "name", *_]:
                continue
            case [name, dtype, shape]:
                pattern = name
            case [name, count, dtype, shape]:
                layers = ",".join(map(str, layers_with(name, text)))
                pattern = with_ranges(name, int(count), layers)
            case [name, dtype, shape, count, layers]:
                pattern = with_ranges(name, int(count), layers)
        described = dtype, tuple(map(int, shape.split(",")))
        tensors |= dict.fromkeys(spelled_out(pattern), described)
    return tensors


def draft_layer(tensors, config, like, has_own_tables):
    """The lists leave it out. It is a layer with experts and an indexer, behind a join."""
    body = "model.language_model." if "text_config" in config else "model."
    text = config.get("text_config", config)
    at, width = f"{body}layers.{text['num_hidden_layers']}.", text["hidden_size"]
    old = f"{body}layers.{like}."
    names = [name for name in tensors if name.startswith(old) and ".hc_" not in name]
    layer = {at + name.removeprefix(old): tensors[name] for name in names}
    norm, table = tensors[f"{body}norm.weight"], tensors["lm_head.weight"]
    layer |= {f"{at}{name}.weight": norm for name in ("enorm", "hnorm", "shared_head.norm")}
    if has_own_tables:
        layer |= {f"{at}{name}.weight": table for name in ("embed_tokens", "shared_head.head")}
    return layer | weights(at, eh_proj=(width, 2 * width))


def engram_tokenizer(text):
    """Words that fall into as many classes as the config says: capitals add none."""
    n_byte_classes = 256 - 26 - 3  # tab, CR and LF count as a space
    words = [f"w{n}" for n in range(text["engram_compressed_vocab_size"] - n_byte_classes)]
    words += [word.upper() for word in words[: text["vocab_size"] - 256 - len(words)]]
    vocab = byte_vocabulary() | {word: 256 + n for n, word in enumerate(words)}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    model = {"type": "BPE", "vocab": vocab, "merges": []}
    return json.dumps({"pre_tokenizer": byte_level, "decoder": byte_level, "model": model}).encode()


@dataclass
class Listing:
    folder: str
    n_bytes: int | None  # of its tensors, as recorded from the real files
    file: str = "tensors.tsv"

    def read(self, published):
        """Its config, and each tensor's type and shape by name."""
        folder = published / self.folder
        config = json.loads(next(folder.glob("config*.json")).read_text())
        tensors = read_list(folder / self.file, config.get("text_config", config))
        match config["model_type"]:
            case "deepseek_v32":
                tensors |= draft_layer(tensors, config, like=3, has_own_tables=True)
            case "glm_moe_dsa":
                tensors |= draft_layer(tensors, config, like=6, has_own_tables=False)
            case "glm5_next":
                tensors |= draft_layer(tensors, config, like=3, has_own_tables=False)
            case "kimi_k31":
                tensors |= k3_projector(config) | k3_tower(config["vision_config"])
            case "qwen4_exp" if "fp8" in self.file:
                config["quantization_config"] = FP8_TABLE
        return config, tensors


def repository(config, tensors):
    """Shards of 4,000 tensors or so."""
    names = list(tensors)
    groups = [{n: tensors[n] for n in names[i : i + 4000]} for i in range(0, len(names), 4000)]
    files = as_files(config, groups, is_hashed=False)
    if "engram_layer_ids" in config.get("text_config", {}):
        files["tokenizer.json"] = engram_tokenizer(config["text_config"])
    return files


# By short name, where there is one. Of GLM-5.3-Flash and V4.1, no total covers just these tensors.
LISTINGS = {
    "k3.1": Listing("kimi-k3.1", 1_561_217_377_280),
    "k2": Listing("kimi-k2", None, "tensors.txt"),
    "kimi-linear": Listing("kimi-linear", None, "tensors.txt"),
    "deepseek-v3.2": Listing("deepseek-v3.2", 689_471_107_200),
    "deepseek-v4-flash": Listing("deepseek-v4-flash", 156_015_698_140),
    "deepseek-v4.1-flash": Listing("deepseek-v4.1-flash", None),
    "glm-5.3": Listing("glm-5.3", 755_617_140_416),
    "glm-5.3-flash": Listing("glm-5.3-flash", None),
    "flash-next": Listing("qwen3.8-flash-next", 359_102_101_016),
    "Qwen/Qwen3.8-Flash-Next-FP8": Listing(
        "qwen3.8-flash-next", 184_604_370_458, "tensors-fp8.tsv"
    ),
    "qwen3.5": Listing("qwen3.5-35b-a3b", None, "tensors.txt"),
    "qwen3": Listing("qwen3-30b-a3b", 61_064_245_248),
    "qwen3-0.6b": Listing("qwen3-0.6b", 1_503_264_768),
    "gpt-oss-20b": Listing("gpt-oss-20b", 13_761_264_768),
    "gpt-oss-120b": Listing("gpt-oss-120b", 65_248_815_744),
}
