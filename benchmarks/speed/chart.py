"""Draw the encoder comparisons as one chart."""

import json
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

_CORPORA = {"fresh_text": "cases_en", "tcga": "tcga", "half_copied": "half copied", "synthea": "synthea"}
_OURS, _PEERS = "#0072B2", "#9aa0a6"


def draw(results: Path, file: Path) -> None:
    found = {
        name: json.loads(path.read_text()) for name in _CORPORA if (path := results / f"{name}.json").exists()
    }
    if not found:
        return
    heights = [len(result["contenders"]) for result in found.values()]
    figure = Figure((8, 0.27 * sum(heights) + 0.5 * len(heights) + 0.4), layout="constrained")
    panels = figure.subplots(len(found), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (name, result) in zip(panels, found.items(), strict=True):
        rows = sorted(result["contenders"].items(), key=lambda row: np.median(row[1]["against the defaults"]))
        ratios = [np.median(row["against the defaults"]) for _, row in rows]
        colours = [_OURS if contender.startswith("longnote") else _PEERS for contender, _ in rows]
        bars = axes.barh([contender for contender, _ in rows], ratios, color=colours)
        axes.bar_label(
            bars, [_label(ratio, row) for ratio, (_, row) in zip(ratios, rows, strict=True)], padding=4
        )
        axes.set(xlim=(0, max(ratios) * 1.75), xticks=[])
        axes.set_title(
            f"{_CORPORA[name]}: {result['share repeated']:.0%} of tokens repeated", loc="left", size=10
        )
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("Speed against sentence-transformers' defaults. Each panel has its own scale.", size=9)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file)


def _label(ratio: float, row: dict) -> str:
    cosine = row["least cosine"]
    return f"{ratio:.2f}" + (f"   cosine to fp32 {cosine:.3f}" if cosine < 0.9999 else "")
