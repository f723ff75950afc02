"""Each engine as the speed benchmark sees it: run one case on one model, by its own program."""

from __future__ import annotations

import ctypes
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from cases import Case
from harness import BenchError, Command, run


@dataclass(frozen=True)
class Job:
    case: Case
    cache_mib: int
    threads: int
    launcher: Command = ()  # words that go before the program


@dataclass(frozen=True)
class Timing:
    tok_s: float
    details: dict[str, Any] = field(default_factory=dict)  # all of `weir bench --json`


class Timer(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def model(self) -> Path: ...

    def time(self, job: Job) -> Timing: ...

    def build(self) -> str:
        """The version and the instruction sets, in the engine's own words."""


@dataclass(frozen=True)
class Weir:
    program: Path
    model: Path
    name: str = "weir"

    def time(self, job: Job) -> Timing:
        case = job.case
        command = [*job.launcher, self.program, "bench", self.model, "--json"]
        # What only precedes decoding need not all be computed.
        depth = max(case.prompt - 128, 0) if case.decode else 0
        command += ["--depth", depth] if depth else []
        command += ["--prefill", case.prompt - depth, "--decode", max(case.decode, 1)]
        command += ["--threads", job.threads]
        if not case.capped:
            command += ["--cache", f"{job.cache_mib}M"]
        if case.warm:
            command.append("--warm")
        details = json.loads(run(command))
        return Timing(details["decode_tok_s" if case.decode else "prefill_tok_s"], details)

    def build(self) -> str:
        return " ".join(run([self.program, "version"]).split())


@dataclass(frozen=True)
class Waste:
    binaries: Path  # holds sweep and test_forward
    model: Path
    name: str = "WASTE"

    def time(self, job: Job) -> Timing:
        case = job.case
        ids = ",".join(str(61 * (i + 1)) for i in range(case.prompt))
        env = {"WASTE_THREADS": str(job.threads)}
        if case.decode:
            work = [ids, str(case.decode), f"cache={job.cache_mib}", "1"]
            output = run([*job.launcher, self.binaries / "sweep", self.model, *work], env)
            # Columns: cache, repeat, slots, tok/s, hit rate, GiB read.
            found = re.search(r"^(?:\s+\d+){3}\s+([\d.]+)\s+[\d.]+%", output, re.MULTILINE)
        else:
            env |= {"WASTE_CHUNK": "1", "WASTE_CACHE_MB": str(job.cache_mib)}
            output = run([*job.launcher, self.binaries / "test_forward", self.model, ids], env)
            found = re.search(r"^prefill \d+ tok in \S+ \(([\d.]+) tok/s", output, re.MULTILINE)
        if not found:
            raise BenchError(f"WASTE printed no rate; is it version 0.6.8?\n{output}")
        return Timing(float(found[1]))

    def build(self) -> str:
        return run([self.binaries / "test_forward", self.model, "61"]).splitlines()[0]


@dataclass(frozen=True)
class LlamaCpp:
    binaries: Path  # holds llama-bench and the shared libraries
    model: Path
    name: str

    def time(self, job: Job) -> Timing:
        case = job.case
        command = [*job.launcher, self.binaries / "llama-bench", "-m", self.model, "-o", "json"]
        command += ["-t", job.threads, "-r", 1, "-ngl", 0, "-n", case.decode]
        command += ["-p", 0, "-d", case.prompt] if case.decode else ["-p", case.prompt]
        # Repacking helps some types and cases and not others, so the better setting counts. It
        # copies weights into memory that cannot be evicted, which rules it out under a cap.
        command += ["--repack", "0" if case.capped else "0,1"]
        return Timing(max(result["avg_ts"] for result in json.loads(run(command))))

    def build(self) -> str:
        llama = ctypes.CDLL(str(shared_library(self.binaries, "llama")))
        llama.llama_backend_init()
        llama.llama_print_system_info.restype = ctypes.c_char_p
        features = re.findall(r"(\w+) = 1", llama.llama_print_system_info().decode())
        ggml = ctypes.CDLL(str(shared_library(self.binaries, "ggml-base")))
        ggml.ggml_version.restype = ctypes.c_char_p
        return f"ggml {ggml.ggml_version().decode()}, {' '.join(features)}"


@dataclass(frozen=True)
class IkLlamaCpp:
    """With its weights repacked and flash attention, as its authors advise for CPUs."""

    binaries: Path  # holds llama-bench
    model: Path
    cache_type: str

    @property
    def name(self) -> str:
        return f"ik_llama.cpp, {self.cache_type} cache"

    def run(self, *flags: str | int) -> dict[str, Any]:
        program = self.binaries / "llama-bench", "-m", self.model, "-o", "json", "-r", 1
        best = "-rtr", 1, "-fa", 1, "-ctk", self.cache_type, "-ctv", self.cache_type
        result: dict[str, Any] = json.loads(run([*program, *best, *flags]))[0]
        return result

    def time(self, job: Job) -> Timing:
        case = job.case
        work: list[str | int] = (
            ["-p", 0, "-gp", f"{case.prompt},{case.decode}"] if case.decode else ["-p", case.prompt]
        )
        return Timing(self.run("-t", job.threads, "-n", 0, *work)["avg_ts"])

    def build(self) -> str:
        return str(self.run("-p", 1, "-n", 0)["model_type"])


def shared_library(binaries: Path, name: str) -> Path:
    for suffix in ("so", "dylib"):
        if (path := binaries / f"lib{name}.{suffix}").exists():
            return path
    raise BenchError(f"{binaries} has no lib{name}: build llama.cpp with BUILD_SHARED_LIBS=ON")
