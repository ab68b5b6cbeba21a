"""Figures, as images that a page can carry inside itself."""

import base64
import io
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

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
_EXAMPLES_PER_BIN, _MOST_BINS = 30, 10
SMALL, LARGE = 1.0, 1.35  # a panel's size

# For each panel's title, each line's label and rows.
Panels = Mapping[str, Mapping[str, pd.DataFrame]]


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


def calibration_curves(
    panels: Panels,
    observed: Callable[[pd.DataFrame], float],
    predicted_is: str = "probability",
    observed_is: str = "share",
) -> str:
    """Plot what is `observed` of the rows by their mean `score`, in bins of equal size over all seeds."""
    figure, all_axes = _panels(panels, f"Predicted {predicted_is}", f"Observed {observed_is}", LARGE)
    for axes, lines in zip(all_axes, panels.values(), strict=True):
        for label, rows in lines.items():
            count = int(np.clip(len(rows) / rows["seed"].nunique() / _EXAMPLES_PER_BIN, 2, _MOST_BINS))
            points = [(part["score"].mean(), observed(part)) for part in _by_score(rows, count)]
            axes.plot(*zip(*points, strict=True), marker=".", label=label, **_style(panels, label))
        ends = min(*axes.get_xlim(), *axes.get_ylim()), max(*axes.get_xlim(), *axes.get_ylim())
        axes.plot(ends, ends, color="#bbb", linewidth=0.8, zorder=0)
        axes.legend(frameon=False, loc="upper left", fontsize=8)
    return _data_uri(figure)


def survival_curves(
    panels: Mapping[str, pd.DataFrame], survival: Callable[[pd.DataFrame, Scores], Scores]
) -> str:
    """Plot `survival` over `time` for each third of the first seed's rows by `score`."""
    figure, all_axes = _panels(panels, "Time", "Share without the event", SMALL)
    for axes, rows in zip(all_axes, panels.values(), strict=True):
        thirds = _by_score(rows[rows["seed"] == 0], 3)
        for third, label, colour in zip(thirds, ("low", "middle", "high"), _RISK_COLOURS, strict=False):
            # The last few patients would swing the curve.
            times = np.linspace(0, third["time"].quantile(0.95), 201)
            axes.step(times, survival(third, times), where="post", color=colour, label=f"{label} risk")
        axes.set_ylim(0, 1.02)
        axes.legend(frameon=False, fontsize=8)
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


def _by_score(rows: pd.DataFrame, count: int) -> list[pd.DataFrame]:
    parts = np.array_split(np.argsort(rows["score"].to_numpy(), kind="stable"), min(count, len(rows)))
    return [rows.iloc[part] for part in parts]


def _style(panels: Panels, label: str) -> dict[str, Any]:
    labels = list(dict.fromkeys(label for lines in panels.values() for label in lines))
    dash, colour = divmod(labels.index(label), len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": _DASHES[dash % len(_DASHES)]}


def _panels(panels: Mapping[str, Any], x_label: str, y_label: str, size: float) -> tuple[Figure, list[Axes]]:
    across, down = min(len(panels), _PANELS_ACROSS), math.ceil(len(panels) / _PANELS_ACROSS)
    figure = Figure((3.3 * size * across + 0.3, 2.9 * size * down + 0.3), layout="constrained")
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
