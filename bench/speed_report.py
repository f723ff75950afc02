"""Turns the speed benchmark's timings into Markdown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from cases import Case
from harness import table
from timers import Timing

MACHINE_RATES = {
    "disk_bytes_per_s": "Disk, GB/s",
    "ram_bytes_per_s": "RAM, GB/s",
    "int8_multiply_adds_per_s": "int8, G multiply-adds/s",
}


@dataclass(frozen=True)
class Series:
    """Every pass of one case on one shape."""

    shape: str
    case: Case
    timings: dict[str, list[Timing]]  # by engine; equal indexes ran one after the other


def spread(values: Sequence[float], digits: int = 2) -> str:
    if not values:
        return "-"
    return f"{median(values):.{digits}f} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def rivals_rows(series: Series) -> list[list[str]]:
    ours = [timing.tok_s for timing in series.timings.get("weir", [])]
    start = [series.shape, series.case.name, spread(ours)]
    rows = []
    for name, timings in series.timings.items():
        if name != "weir":
            theirs = [timing.tok_s for timing in timings]
            ratios = [own / other for own, other in zip(ours, theirs, strict=bool(ours))]
            rows.append([*start, name, spread(theirs), spread(ratios)])
    return rows or [[*start, "-", "-", "-"]]


def needed(details: dict[str, float], key: str) -> float:
    """What a token takes of a resource, attention included."""
    attention = {
        "multiply_adds_per_token": details["attention_multiply_adds"] / details["prefill_tokens"],
        "bytes_per_token": details["kv_bytes_per_token"],
    }
    return details[key] + attention.get(key, 0)


def limit_row(series: Series) -> list[str]:
    """The share of the resource that bounds a case, against the rate measured in the same run."""
    if not series.case.decode:
        resource, need, rate = "int8", "multiply_adds_per_token", "int8_multiply_adds_per_s"
    elif series.case.warm:
        resource, need, rate = "RAM", "bytes_per_token", "ram_bytes_per_s"
    else:
        resource, need, rate = "disk", "read_bytes_per_token", "disk_bytes_per_s"
    timings = series.timings["weir"]
    shares = [100 * t.tok_s * needed(t.details, need) / t.details[rate] for t in timings]
    hits = [100 * t.details["cache_hit_rate"] for t in timings]
    hit_rate = f"{median(hits):.0f}" if series.case.decode else "-"
    return [series.shape, series.case.name, resource, spread(shares, 0), hit_rate]


def report(results: Sequence[Series]) -> list[str]:
    header = ["Shape", "Case", "weir, tok/s", "Rival", "Rival, tok/s", "Ratio"]
    parts = [table(header, [row for series in results for row in rivals_rows(series)])]
    ours = [series for series in results if "weir" in series.timings]
    if ours:
        details = [timing.details for series in ours for timing in series.timings["weir"]]
        rates = [spread([d[key] / 1e9 for d in details], 1) for key in MACHINE_RATES]
        header = ["Shape", "Case", "Resource", "Share that weir uses (%)", "Cache hits (%)"]
        parts.append(table(header, map(limit_row, ours)))
        parts.append(table([*MACHINE_RATES.values(), "Kernels"], [[*rates, details[0]["kernels"]]]))
    if any(series.case.warm and "WASTE" in series.timings for series in results):
        parts.append(
            "In decode-cached only the prompt warms WASTE's cache, so a few reads remain."
            " That favours weir a little."
        )
    return parts
