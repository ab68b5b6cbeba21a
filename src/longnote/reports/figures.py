"""Figures, as images that a page can carry inside itself."""

import base64
import io
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from longnote.schema import Indices

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"]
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


def calibration_curves(panels: Panels) -> str:
    """Plot calibration: the share of `label` by the mean `score`, in bins of equal size over all seeds."""
    figure, all_axes = _panels(panels, "Predicted probability", "Observed share", LARGE)
    for axes, lines in zip(all_axes, panels.values(), strict=True):
        axes.plot([0, 1], [0, 1], color="#bbb", linewidth=0.8)
        for label, rows in lines.items():
            bins = int(np.clip(len(rows) / rows["seed"].nunique() / _EXAMPLES_PER_BIN, 2, _MOST_BINS))
            observed, predicted = calibration_curve(
                rows["label"], rows["score"], n_bins=bins, strategy="quantile"
            )
            axes.plot(predicted, observed, marker=".", label=label, **_style(panels, label))
        axes.legend(frameon=False, loc="upper left", fontsize=8)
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


def _style(panels: Panels, label: str) -> dict[str, Any]:
    labels = list(dict.fromkeys(label for lines in panels.values() for label in lines))
    dash, colour = divmod(labels.index(label), len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": _DASHES[dash % len(_DASHES)]}


def _panels(panels: Panels, x_label: str, y_label: str, size: float) -> tuple[Figure, list[Axes]]:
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
