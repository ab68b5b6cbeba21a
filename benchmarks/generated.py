"""Notes of random words, and a tiny random encoder, for measuring everything but the model at any size."""

import numpy as np
import pandas as pd
import torch
import transformers

from longnote.encoders.catalog import MINILM

PATIENTS_A_DISEASE = 25


def write_tiny_model(folder, width=32, layers=1):
    size = {
        "hidden_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": 1,
        "intermediate_size": 32,
    }
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(**size)).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(MINILM).save_pretrained(folder)


def generate_notes(count, notes_a_patient=4):
    """A note has 300 words: 250 by Zipf's law, 38 of its patient's disease, and 12 of the patient's own."""
    rng, vocabulary = (
        np.random.default_rng(0),
        transformers.AutoTokenizer.from_pretrained(MINILM).vocab,
    )
    words = np.array(sorted(word for word in vocabulary if word.isascii() and word.isalpha()), object)
    rng.shuffle(words)
    zipf, patients = 1 / np.arange(3, len(words) + 3), np.arange(count) // notes_a_patient
    of_disease = rng.integers(len(words), size=(patients[-1] // PATIENTS_A_DISEASE + 1, 120))
    of_patient = rng.integers(len(words), size=(patients[-1] + 1, 24))

    def texts(patient):
        def drawn(lists, rows, used):
            return lists[rows[:, None], rng.integers(lists.shape[1], size=(len(rows), used))]

        common = rng.choice(len(words), (len(patient), 250), p=zipf / zipf.sum())
        own = drawn(of_disease, patient // PATIENTS_A_DISEASE, 38), drawn(of_patient, patient, 12)
        return pd.Series([" ".join(note) for note in words[rng.permuted(np.hstack([common, *own]), axis=1)]])

    text = pd.concat(map(texts, np.array_split(patients, count // 10_000 + 1)), ignore_index=True)
    return pd.DataFrame({"note_id": range(count), "patient_id": patients, "text": text})
