"""Time `longnote audit` on generated notes, with a tiny random encoder so that the matcher's cost shows.

    python -m benchmarks.audit_scale 20000 --out scratch --cpus 1

A note is 60 words: most by Zipf's law, some of its patient's disease, and a few of the patient's own.
One in 100 is moved. Memory is the peak of the proportional set sizes of all processes, Ray's included.
"""

import json
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from sklearn.metrics import average_precision_score

from benchmarks.watching import watch_longnote
from longnote.matcher.settings import ENGLISH_MODEL

NOTES_A_PATIENT, PATIENTS_A_DISEASE = 4, 25


def generate(count, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENGLISH_MODEL)
    size = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 32}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(**size)).save_pretrained(folder / "model")
    tokenizer.save_pretrained(folder / "model")

    rng = np.random.default_rng(0)
    words = np.array(
        sorted(word for word in tokenizer.get_vocab() if word.isascii() and word.isalpha()), object
    )
    rng.shuffle(words)
    zipf = 1 / np.arange(3, len(words) + 3)
    true = np.arange(count) // NOTES_A_PATIENT

    def from_own_list(groups, listed, used):
        lists = rng.integers(len(words), size=(groups.max() + 1, listed))
        return lists[groups[:, None], rng.integers(listed, size=(count, used))]

    common = rng.choice(len(words), (count, 40), p=zipf / zipf.sum())
    chosen = np.hstack(
        [common, from_own_list(true // PATIENTS_A_DISEASE, 60, 14), from_own_list(true, 20, 6)]
    )
    filed = true.copy()
    moved = rng.choice(count, count // 100, replace=False)
    filed[moved] = (true[moved] + rng.integers(1, true.max() + 1, len(moved))) % (true.max() + 1)
    texts = [" ".join(note) for note in words[rng.permuted(chosen, axis=1)]]
    pd.DataFrame({"note_id": range(count), "patient_id": filed, "text": texts}).to_parquet(
        folder / "notes.parquet"
    )
    return true


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.partition("\n")[0], epilog="Other flags go to the command.")
    parser.add_argument("notes", type=int)
    parser.add_argument("--out", type=Path, required=True)
    arguments, flags = parser.parse_known_args()
    out = arguments.out
    true = generate(arguments.notes, out)
    command = ["audit", out / "notes.parquet", "--model", out / "model", "--out", out / "run", *flags]
    figures = watch_longnote(*command)
    scores = pd.read_parquet(out / "run/audit/scores.parquet")
    true = pd.Series(true[scores["note_id"].astype(int)]).astype(str)
    is_moved = true != scores["patient_id"]
    figures["average precision"] = average_precision_score(is_moved, scores["suspicion"].fillna(0))
    figures["true patient first"] = (true == scores["suggested_patient_id"])[is_moved].mean()
    print(json.dumps(figures | json.loads((out / "run/audit/summary.json").read_text())["seconds"], indent=2))
