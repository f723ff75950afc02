"""The shapes and cases of the speed benchmark: the same work, whichever engine does it."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    name: str
    prompt: int  # tokens
    decode: int  # tokens timed after the prompt; 0 times the prompt itself
    small_cache: bool = False  # otherwise the cache can hold every expert
    warm: bool = False  # weir times a second pass, so that it reads nothing
    capped: bool = False  # memory is limited to half the model, and each engine manages it
    alone: bool = False  # a comparison with the hardware, so no rival runs


class Shape(NamedTuple):
    name: str  # its config is NAME.json
    small_cache_mib: int
    whole_cache_mib: int
    cases: tuple[Case, ...]
    in_place: bool = False  # weir opens WASTE's container, the folder NAME, and needs no config
    gguf: str = ""  # both engines open one GGUF file, with this mix of types

    @property
    def config(self) -> Path:
        return Path(__file__).parent / "shapes" / f"{self.name}.json"

    def cache_mib(self, case: Case) -> int:
        return self.small_cache_mib if case.small_cache else self.whole_cache_mib


PREFILL_512 = Case("prefill-512", prompt=512, decode=0, warm=True)
DECODE_CACHED = Case("decode-cached", prompt=128, decode=64, warm=True)

SLICE_CASES = (
    Case("decode-small", prompt=4, decode=32, small_cache=True),
    DECODE_CACHED,
    # WASTE's prefill can only be timed from an empty cache, so weir starts from one too.
    Case("prefill-128", prompt=128, decode=0),
    PREFILL_512._replace(alone=True),
)
# The capped prompt touches most experts, so decoding starts with memory already full.
MOE_CASES = (DECODE_CACHED, PREFILL_512, Case("decode-capped", prompt=32, decode=32, capped=True))

SLICES = (
    Shape("k3-slice", 800, 9200, SLICE_CASES),
    Shape("kimi-linear-slice", 128, 2700, SLICE_CASES),
    Shape("waste-k3-slice", 800, 9200, SLICE_CASES, in_place=True),
)
MOE = Shape("granite-moe", 0, 4400, MOE_CASES)
SAME_GGUF = Shape("granite-gguf", 0, 4800, MOE_CASES, gguf="Q4_K_M")
FLASH_CASES = (*SLICE_CASES[:2], SLICE_CASES[3])  # no rival runs these
FLASH_SLICES = (
    Shape("glm-5.3-flash-slice", 300, 3600, FLASH_CASES),
    Shape("flash-next-slice", 128, 3800, FLASH_CASES),
    Shape("v4.1-flash-slice", 300, 5000, FLASH_CASES),
)
# The caller's own container, which must fit the cache.
TRAINED = Shape(
    "trained",
    0,
    4400,
    (
        PREFILL_512,
        Case("decode-512", prompt=512, decode=64, warm=True),
        Case("prefill-8192", prompt=8192, decode=0),
        Case("decode-8192", prompt=8192, decode=64, warm=True),
    ),
)
SHAPES = {shape.name: shape for shape in (*SLICES, *FLASH_SLICES, MOE, SAME_GGUF, TRAINED)}
CASE_NAMES = list(dict.fromkeys(case.name for shape in SHAPES.values() for case in shape.cases))
