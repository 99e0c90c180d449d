"""Plots, for the docs."""

import json
import statistics
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

from matplotlib.figure import Figure

Lines = Mapping[str, Sequence[tuple[float, float]]]

# The families whose ratios are to the fastest peer.
CHARTED = {
    "plain": "In memory",
    "sorted": "In memory, sorted",
    "runs": "In memory, runs and fan-out",
    "asof": "As-of",
    "files": "Parquet and CSV files",
    "limited": "Under 256 MiB",
    "shapes": "Random: Python, command",
    "shapes-rust": "Random: Rust",
    "shapes-sql": "Random: SQL",
}


def draw(
    path: Path, x_label: str, panels: Mapping[str, Lines], logarithmic: bool, unit: str = "seconds"
) -> None:
    """Writes the panels side by side, to `path` and as a PNG beside it."""
    figure = Figure(figsize=(2.5 + 3.2 * len(panels), 3.6), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, lines) in zip(row, panels.items(), strict=True):
        for (name, points), style in zip(lines.items(), cycle(["o-", "s--", "x:"])):
            axes.plot(*zip(*points, strict=True), style, label=name, markersize=4)
        axes.set(title=title, xlabel=x_label, xscale="log" if logarithmic else "linear")
        ticks = sorted({x for points in lines.values() for x, _ in points})
        axes.set_xticks(ticks, [f"{x / 1e6:g}M" if x >= 1e5 else f"{x:,g}" for x in ticks])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    row[0].set(ylabel=unit, ylim=(0, None))
    row[0].legend()
    _save(figure, path)


def ratios(path: Path, figures: Sequence[Path]) -> None:
    """A row for each family in the `--json` files, with a dot for each join."""
    rows = [row for file in figures for row in json.loads(file.read_text())["rows"] if row.get("ratio")]
    found = {
        title: [row["ratio"] for row in rows if row["family"] == name] for name, title in CHARTED.items()
    }
    families = {title: each for title, each in found.items() if each}
    figure = Figure(figsize=(8, 0.9 + 0.33 * len(families)), layout="constrained")
    axes = figure.subplots()
    for line, each in enumerate(families.values()):
        colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in each]
        axes.scatter(each, [line] * len(each), c=colours, s=28, alpha=0.55, linewidths=0)
    means = [statistics.geometric_mean(each) for each in families.values()]
    axes.scatter(means, range(len(means)), c="black", marker="|", s=220)
    axes.axvline(1, color="grey", linewidth=1)
    axes.set(xscale="log", xlabel="Times as fast as the fastest peer: each join, and the geometric mean")
    ticks = [0.25, 0.5, 1, 2, 4, 8, 16, 32, 64]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_yticks(range(len(families)), [f"{t}  {m:.1f}" for t, m in zip(families, means, strict=True)])
    axes.set_ylim(len(families) - 0.5, -0.5)
    axes.minorticks_off()
    axes.grid(axis="x", alpha=0.3)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, metadata={"Date": None})
    figure.savefig(path.with_suffix(".png"), dpi=130)
