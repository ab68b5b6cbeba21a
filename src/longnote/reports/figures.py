"""Figures, as images that a page can carry inside itself."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from longnote.schema import Indices, Scores

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"]
_RISK_COLOURS = [_COLOURS[0], _COLOURS[1], _COLOURS[5]]
_DASHES = ["-", "--", ":"]  # once the colours run out
_PANELS_ACROSS = 3
SMALL, LARGE = 1.0, 1.35  # a panel's size

# For each panel's title, each line's label and rows.
Panels = Mapping[str, Mapping[str, pd.DataFrame]]


class SurvivalCurve(NamedTuple):
    steps: pd.DataFrame  # `survival`, `ci_low` and `ci_high` from each `time` on
    censored: Scores  # the times to mark
    at_risk: list[int]  # at each tick of the axis


def length_histogram(tokens: Indices, limit: int) -> str:
    """Plot the notes' lengths in tokens, with a line at the model's limit."""
    figure = Figure((7.5, 2.8), layout="constrained")
    axes = _plain(figure.subplots())
    longest = max(np.percentile(tokens, 99.5), limit * 1.1)
    axes.hist(np.minimum(tokens, longest), bins=60, range=(0, longest), color=_COLOURS[0])
    axes.axvline(limit, color="#555", linestyle="--", linewidth=1, label=f"{limit} tokens")
    axes.set(xlabel="Tokens in a note (the last bar holds all longer ones)", ylabel="Notes")
    axes.legend(frameon=False)
    return _data_uri(figure)


def roc_curves(panels: Panels, size: float = SMALL) -> str:
    """Plot ROC curves. Each line is the mean over `seed` of the curves of `score` against `label`."""
    grid = np.linspace(0, 1, 201)
    figure, all_axes = _panels(panels, "False positive rate", "True positive rate", size)
    for axes, lines in zip(all_axes, panels.values(), strict=True):
        axes.plot([0, 1], [0, 1], color="#bbb", linewidth=0.8)
        for label, rows in lines.items():
            curves = [roc_curve(seed["label"], seed["score"])[:2] for _, seed in rows.groupby("seed")]
            mean = np.mean([np.interp(grid, *curve) for curve in curves], axis=0)
            axes.plot(np.append(0, grid), np.append(0, mean), label=label, **_style(panels, label))
        axes.legend(frameon=False, loc="lower right", fontsize=8)
    return _data_uri(figure)


def calibration_curves(panels: Mapping[str, pd.DataFrame], x_label: str, y_label: str) -> str:
    """Plot each panel's `observed` by its `predicted`, with bars from `observed_low` to `observed_high`."""
    figure, all_axes = _panels(panels, x_label, y_label, SMALL)
    everything = pd.concat(panels.values())[["predicted", "observed_low", "observed_high"]]
    ends = [everything.min(axis=None), everything.max(axis=None)]
    for axes, (label, bins) in zip(all_axes, panels.items(), strict=True):
        colour = _style({"": panels}, label)["color"]
        axes.plot(ends, ends, color="#bbb", linewidth=0.8)
        axes.vlines(bins["predicted"], bins["observed_low"], bins["observed_high"], colour, linewidth=1)
        axes.plot(bins["predicted"], bins["observed"], marker="o", markersize=3.5, linewidth=1, color=colour)
    return _data_uri(figure)


def decision_curves(lines: Mapping[str, pd.DataFrame]) -> str:
    """Plot each line's `net_benefit` by `threshold`, and `net_benefit_of_all`, which they share."""
    figure, [axes] = _panels({"": lines}, "Threshold probability", "Net benefit", LARGE)
    for label, rows in lines.items():
        axes.plot(rows["threshold"], rows["net_benefit"], label=label, **_style({"": lines}, label))
    axes.plot(rows["threshold"], rows["net_benefit_of_all"], color="#999", linewidth=1, label="act on all")
    axes.axhline(0, color="#222", linewidth=1, label="act on none")
    top = max(0.001, *(own["net_benefit"].fillna(0).max() for own in lines.values()))
    axes.set(xlim=(0, rows["threshold"].max()), ylim=(-0.2 * top, 1.1 * top))
    axes.legend(frameon=False, loc="upper right", fontsize=8)
    return _data_uri(figure)


def round_times(longest: float) -> Scores:
    """A few round times from 0 up to this one, for an axis."""
    ticks = np.asarray(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, longest or 1))
    return ticks[(ticks >= 0) & (ticks <= longest)]


def survival_curves(
    panels: Mapping[str, Mapping[str, SurvivalCurve]], groups: Sequence[str], ticks: Scores, x_label: str
) -> str:
    """Plot each panel's curves by risk group, with the numbers at risk beneath the `ticks`."""
    figure, all_axes = _panels(panels, "", "", LARGE, height=3.1)
    for axes, curves in zip(all_axes, panels.values(), strict=True):
        _beneath(axes, "Number at risk", 0, weight="bold")
        for line, (group, colour) in enumerate(zip(groups, _RISK_COLOURS, strict=True), 1):
            if group not in curves:
                continue
            steps, censored, at_risk = curves[group]
            times = steps["time"]
            axes.step(
                times, steps["survival"], where="post", color=colour, linewidth=1.2, label=f"{group} risk"
            )
            axes.fill_between(
                times, steps["ci_low"], steps["ci_high"], step="post", color=colour, alpha=0.15, lw=0
            )
            heights = steps["survival"].iloc[times.searchsorted(censored, "right") - 1]
            axes.plot(censored, heights, "|", color=colour, markersize=4, markeredgewidth=0.5)
            _beneath(axes, group, line, color=colour)
            for tick, count in zip(ticks, at_risk, strict=True):
                _beneath(axes, f"{count:,}", line, tick)
        axes.set(xlim=(0, None), ylim=(0, 1.02), xticks=ticks)
        axes.set_ylabel("Share without the event", fontsize=9)
        axes.set_xlabel(x_label, fontsize=9, parse_math=False)
        axes.legend(frameon=False, fontsize=8, loc="best")
    return _data_uri(figure)


def confusion_matrices(panels: Mapping[str, pd.DataFrame], classes: Sequence[str]) -> str:
    """Plot the share of each `true_class` that has each `predicted_class`."""
    figure, all_axes = _panels(panels, "Predicted class", "True class", LARGE)
    ticks: dict[str, Any] = {"fontsize": min(8, 160 / len(classes)), "parse_math": False}
    for axes, rows in zip(all_axes, panels.values(), strict=True):
        shares = pd.crosstab(rows["true_class"], rows["predicted_class"], normalize="index")
        image = axes.imshow(shares.reindex(classes, columns=classes).fillna(0), "Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(classes)), classes, rotation=90, **ticks)
        axes.set_yticks(range(len(classes)), classes, **ticks)
    figure.colorbar(image, ax=all_axes, shrink=0.6)
    return _data_uri(figure)


def training_curves(
    panels: Panels, column: str = "held_out_loss", title: str = "Held-out loss", size: float = SMALL
) -> str:
    """Plot the column by `epoch`, with a line for each `seed`."""
    figure, all_axes = _panels(panels, "Epoch", title, size)
    for axes, lines in zip(all_axes, panels.values(), strict=True):
        for label, rows in lines.items():
            for i, (_, seed) in enumerate(rows.groupby("seed")):
                axes.plot(
                    seed["epoch"],
                    seed[column],
                    marker=".",
                    label=None if i else label,
                    **_style(panels, label),
                )
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(frameon=False, fontsize=8)
    return _data_uri(figure)


def _beneath(axes: Axes, text: str, line: int, x: float | None = None, **style: Any) -> None:
    """Write in a line under the axis's title: centred on `x`, or else in the margin."""
    offset = (-44 if x is None else 0, -42 - 11 * line)
    alignment = "left" if x is None else "center"
    where = ("data", "axes fraction")
    axes.annotate(text, (x or 0, 0), offset, where, "offset points", fontsize=8, ha=alignment, **style)


def _style(panels: Panels, label: str) -> dict[str, Any]:
    labels = list(dict.fromkeys(label for lines in panels.values() for label in lines))
    dash, colour = divmod(labels.index(label), len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": _DASHES[dash % len(_DASHES)]}


def _panels(
    panels: Mapping[str, Any], x_label: str, y_label: str, size: float, height: float = 2.9
) -> tuple[Figure, list[Axes]]:
    across, down = min(len(panels), _PANELS_ACROSS), math.ceil(len(panels) / _PANELS_ACROSS)
    figure = Figure((3.3 * size * across + 0.3, height * size * down + 0.3), layout="constrained")
    all_axes = [_plain(figure.add_subplot(down, across, i + 1)) for i in range(len(panels))]
    for axes, title in zip(all_axes, panels, strict=True):
        axes.set_title(title, fontsize=10, parse_math=False)
    figure.supxlabel(x_label, fontsize=10)
    figure.supylabel(y_label, fontsize=10)
    return figure, all_axes


def _plain(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    return axes


def _data_uri(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
