"""Draws rates against sizes as SVG, in panels side by side."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape

WIDTH, HEIGHT = 400, 280
LEFT, RIGHT, TOP, BOTTOM = 52, 380, 36, 232


def size_text(size: float) -> str:
    unit, name = (2**30, "GiB") if size >= 999 * 2**20 else (2**20, "MiB")
    return f"{size / unit:.{0 if size >= 100 * unit else 1}f} {name}".replace(".0 ", " ")


def label(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, style: str = 'stroke="#ddd"') -> str:
    return f'<line x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}" {style}/>'


def round_step(largest: float) -> float:
    """A step of 1, 2 or 5 times a power of ten that reaches `largest` in at most five."""
    power = 10.0 ** math.floor(math.log10(largest / 5))
    return next(power * m for m in (1, 2, 5, 10) if 5 * power * m >= largest)


def panel(
    title: str, sizes: Sequence[int], rates: Sequence[float], marks: Mapping[str, int]
) -> Iterator[str]:
    low, high = math.log2(min(sizes)) - 0.2, math.log2(max(sizes)) + 0.2
    step = round_step(max(rates))
    n_steps = math.ceil(max(rates) / step)

    def x_of(size: float) -> float:
        return LEFT + (math.log2(size) - low) / (high - low) * (RIGHT - LEFT)

    def y_of(rate: float) -> float:
        return BOTTOM - rate / (n_steps * step) * (BOTTOM - TOP)

    yield label((LEFT + RIGHT) / 2, TOP - 16, title)
    yield label((LEFT + RIGHT) / 2, BOTTOM + 38, "Budget")
    for rate in (n * step for n in range(n_steps + 1)):
        yield line(LEFT, y_of(rate), RIGHT, y_of(rate))
        yield label(LEFT - 6, y_of(rate) + 4, f"{rate:g}", "end")
    for power in range(math.ceil(low), math.floor(high) + 1, math.ceil((high - low) / 5)):
        yield line(x_of(2**power), TOP, x_of(2**power), BOTTOM)
        yield label(x_of(2**power), BOTTOM + 18, size_text(2**power))
    for name, size in marks.items():
        if min(sizes) <= size <= max(sizes):
            yield line(x_of(size), TOP, x_of(size), BOTTOM, 'stroke="#888" stroke-dasharray="4"')
            yield label(x_of(size) - 4, BOTTOM - 6, name, "end")
    points = [(x_of(size), y_of(rate)) for size, rate in zip(sizes, rates, strict=True)]
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    yield f'<polyline points="{path}" fill="none" stroke="#1f6feb" stroke-width="2"/>'
    yield from (f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="#1f6feb"/>' for x, y in points)


def plot(
    sizes: Sequence[int], panels: Mapping[str, Sequence[float]], marks: Mapping[str, int]
) -> str:
    """`panels` has each title's rates, and `marks` the sizes that get a named line."""
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH * len(panels)}" height="{HEIGHT}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for number, (title, rates) in enumerate(panels.items()):
        parts += [f'<g transform="translate({number * WIDTH})">']
        parts += [*panel(title, sizes, rates, marks), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
