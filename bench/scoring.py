"""Scores logits against the reference's, the same way for every engine.

Tokens in a window are not independent, so standard errors treat each window as one sample.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from harness import BenchError
from numpy.typing import NDArray

Logits = NDArray[np.float32]  # [positions][vocab]
Samples = NDArray[np.float64]


class Score(NamedTuple):
    """Means over one window's positions, except the first.

    Models turn the first position into an attention sink, and its own prediction is so unstable
    that it alone can add several nats, whatever the format.
    """

    kl: float  # KL(reference || engine), in nats
    top1: float  # share of positions whose likeliest token is the reference's
    surprise: float  # negative log-likelihood of the text's next token, in nats


@dataclass(frozen=True)
class Result:
    """One model file's size and its scores."""

    label: str
    n_bytes: int
    types: str
    scores: list[Score]  # one for each window

    def column(self, field: str) -> Samples:
        return np.array([getattr(score, field) for score in self.scores])


def log_softmax(row: NDArray[np.float32]) -> Samples:
    shifted = row.astype(np.float64) - row.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))


def score_window(logits: Logits, reference: Logits, ids: Sequence[int]) -> Score:
    if logits.shape != reference.shape:
        raise BenchError(f"got logits of shape {logits.shape}, expected {reference.shape}")
    if not np.isfinite(logits).all():
        raise BenchError("some logits are not finite")
    kl, surprise = [], []
    for position in range(1, len(ids)):
        got, want = log_softmax(logits[position]), log_softmax(reference[position])
        kl.append((np.exp(want) * (want - got)).sum())
        if position + 1 < len(ids):
            surprise.append(-got[ids[position + 1]])
    agree = logits[1:].argmax(axis=1) == reference[1:].argmax(axis=1)
    return Score(float(np.mean(kl)), float(agree.mean()), float(np.mean(surprise)))


def estimate(statistic: Callable[..., float], *columns: Samples) -> tuple[float, float]:
    """A statistic of the columns' means, and its jackknife standard error over windows.

    The same window leaves every column at once, so text that is hard for all engines adds
    nothing to the error of a ratio between them.
    """
    n = len(columns[0])
    partial = [statistic(*(np.delete(c, i).mean() for c in columns)) for i in range(n)]
    return statistic(*(c.mean() for c in columns)), float(np.std(partial) * np.sqrt(n - 1))


class Interpolation(NamedTuple):
    below: Result
    above: Result
    share: float  # 0 at `below`'s size, 1 at `above`'s

    def kl(self, kl_below: float, kl_above: float) -> float:
        """Each added bit divides the error, so the logarithm of KL is linear in bytes."""
        return float(kl_below ** (1 - self.share) * kl_above**self.share)

    def columns(self) -> tuple[Samples, Samples]:
        return self.below.column("kl"), self.above.column("kl")


def interpolate(rivals: Sequence[Result], n_bytes: int) -> Interpolation | None:
    """Of all pairs that straddle a size, the one kindest to the rival. Never extrapolates."""
    pairs = [
        Interpolation(below, above, (n_bytes - below.n_bytes) / (above.n_bytes - below.n_bytes))
        for below in rivals
        for above in rivals
        if below.n_bytes <= n_bytes <= above.n_bytes and below.n_bytes < above.n_bytes
    ]
    return min(pairs, key=lambda p: p.kl(*(c.mean() for c in p.columns())), default=None)
