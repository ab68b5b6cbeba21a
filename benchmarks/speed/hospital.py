"""A NOTEEVENTS.csv.gz of any size, and a model of negligible cost. Together they show longnote's own costs.

The notes are random words, so hardly a sentence repeats and every token has to be encoded.
"""

import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import torch
import transformers

from longnote.encoders.catalog import BERT

MIMIC_NOTES, MIMIC_PATIENTS = 2_083_180, 46_520

_WORDS_A_NOTE = 275  # makes MIMIC-III's 4 GB
_NOTES_AT_ONCE = 20_000
_ENDINGS = {" ": 0.79, ", ": 0.05, "\n": 0.08, ". ": 0.06, ".\n\n": 0.02}
_CATEGORIES = ["Nursing/other", "Radiology", "Nursing", "ECG", "Physician ", "Discharge summary"]


def save_negligible_model(folder: Path) -> str:
    """One layer of width 32, with BERT's own tokenizer."""
    if not folder.exists():
        torch.manual_seed(0)
        config = transformers.BertConfig(
            hidden_size=32, num_hidden_layers=1, num_attention_heads=1, intermediate_size=128
        )
        transformers.BertModel(config).save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(BERT).save_pretrained(folder)
    return str(folder)


class Prose:
    """Words by Zipf's law from half a million: BERT's own first, then numbers and compounds that it must split."""

    def __init__(self, rng: np.random.Generator) -> None:
        vocabulary = transformers.AutoTokenizer.from_pretrained(BERT).get_vocab()
        common = [w for w in sorted(vocabulary, key=vocabulary.get) if w.isascii() and w.isalpha() and w[1:]]
        rare = [a + b[:3] for a, b in rng.choice(common, (400_000, 2)).tolist()]
        rare += [f"{a}{rng.choice(['.', '/'])}{b}" for a, b in rng.integers(300, size=(80_000, 2))]
        words = [*common, *rng.permutation(rare).tolist()]
        self.rng, self.count = rng, len(words)
        cased = [*words, *(word.capitalize() for word in words)]
        self.forms = pa.array([word + ending for ending in _ENDINGS for word in cased])

    def notes(self, lengths: np.ndarray) -> pa.Array:
        total = lengths.sum()
        words = (self.count ** self.rng.random(total)).astype(int) - 1
        endings = self.rng.choice(len(_ENDINGS), total, p=list(_ENDINGS.values()))
        opens_sentence = np.roll(np.array(["." in ending for ending in _ENDINGS])[endings], 1)
        forms = self.forms.take((2 * endings + opens_sentence) * self.count + words)
        return pc.binary_join(pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), forms), "")


def write_noteevents(
    file: Path, notes: int, patients: int, words_a_note: int = _WORDS_A_NOTE, least_a_patient: int = 1
) -> Path:
    """Charts and notes both vary widely in length, and a chart's notes lie all over the file."""
    if file.exists():
        return file
    rng = np.random.default_rng(0)
    prose, weights = Prose(rng), rng.lognormal(0, 1, patients)
    first_notes = np.tile(np.arange(patients), least_a_patient)
    owners = np.append(first_notes, rng.choice(patients, notes - len(first_notes), p=weights / weights.sum()))
    file.parent.mkdir(parents=True, exist_ok=True)
    with gzip.open(draft := file.with_suffix(".draft"), "wb", 1) as stream:
        for first in range(0, notes, _NOTES_AT_ONCE):
            owner = owners[first : first + _NOTES_AT_ONCE]
            count = len(owner)
            time = np.datetime64("2100-01-01T00:00:00") + owner * 50_000 + rng.integers(10**6, size=count)
            columns = {
                "ROW_ID": first + 1 + np.arange(count),
                "SUBJECT_ID": owner + 1,
                "HADM_ID": owner + 100_001,
                "CHARTDATE": time.astype("datetime64[D]"),
                "CHARTTIME": time,
                "STORETIME": time + 2400,
                "CATEGORY": rng.choice(_CATEGORIES, count),
                "DESCRIPTION": ["Synthetic"] * count,
                "CGID": pa.nulls(count, pa.int64()),
                "ISERROR": pa.nulls(count, pa.int64()),
                "TEXT": prose.notes(1 + (words_a_note * rng.lognormal(-0.5, 1, count)).astype(int)),
            }
            pyarrow.csv.write_csv(
                pa.table(columns), stream, pyarrow.csv.WriteOptions(include_header=not first)
            )
    return draft.rename(file)
