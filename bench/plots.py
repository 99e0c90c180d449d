"""Line plots, for the docs."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

from matplotlib.figure import Figure

Lines = Mapping[str, Sequence[tuple[float, float]]]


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
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, metadata={"Date": None})
    figure.savefig(path.with_suffix(".png"), dpi=130)
