"""Case reports for a model: by sentence, or for a sentence-transformers model as notes of one window."""

from dataclasses import dataclass
from itertools import cycle
from string import ascii_uppercase
from typing import Self

import pandas as pd

from benchmarks.speed.bench import Bench
from longnote.encoders.catalog import BERT, ENCODERS
from longnote.encoders.inputs.sentences import split_sentences
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.recipe import Recipe
from longnote.encoders.segments import Segmenter
from longnote.encoders.settings import EncodingSettings


@dataclass(frozen=True)
class Workload:
    encoder: str
    recipe: Recipe

    @classmethod
    def of(cls, model: str) -> Self:
        encoder = "bert_te_sliding" if model == BERT else "native"
        return cls(encoder, Recipe.of(ENCODERS[encoder], Checkpoint.resolve(model), EncodingSettings()))

    def units(self, text: str) -> list[str]:
        """The texts that the model reads for a note."""
        return split_sentences(text) if self.recipe.unit == "sentence" else [text]

    def notes(self, bench: Bench, tokens: float) -> pd.DataFrame:
        """Notes of `cases_en` with this many tokens in all, and the `tokens` of each.

        The corpus is repeated if need be, with another letter before each unit, so that no cache gains by it.
        The peers cannot slide a window, so a unit loses the words that would need one.
        """
        segmenter, charts, rows = Segmenter(self.recipe), bench.charts("cases_en"), []
        for number, chart in enumerate(cycle(charts)):
            copy = number // len(charts)
            mark = ascii_uppercase[copy % 26] * (1 + copy // 26)
            for note, patient, text in zip(chart["note_id"], chart["patient_id"], chart["text"], strict=True):
                marked = [f"{mark} {unit}" if copy else unit for unit in self.units(text)]
                units, sizes = zip(*(_fitted(unit, segmenter) for unit in marked), strict=True)
                rows.append((f"{note}{mark}", f"{patient}{mark}", " ".join(units), sum(sizes)))
                tokens -= sum(sizes)
            if tokens <= 0:
                break
        return pd.DataFrame(rows, columns=["note_id", "patient_id", "text", "tokens"])


def _fitted(unit: str, segmenter: Segmenter) -> tuple[str, int]:
    while (length := len(segmenter.tokenize([unit])[0])) > segmenter.room:
        unit = unit[: len(unit) * segmenter.room // length].rpartition(" ")[0]
    return unit, length
