"""A cohort whose outcomes of every kind depend on one sentence of the notes, and on age."""

import numpy as np
import pandas as pd

WORDS = [f"{a}{b}xq" for a in "bcdfghjklm" for b in "aeiou"]
TELLING = ("Resting well today.", "Needs more oxygen.")


def cohort(count, sentences=4, seed=0):
    """A row for each patient. A tenth of the ages are missing."""
    rng = np.random.default_rng(seed)
    is_ill, age = rng.integers(2, size=count), rng.normal(size=count)
    texts = []
    for ill in is_ill:
        filler = [" ".join(rng.choice(WORDS, 4)).capitalize() + "." for _ in range(sentences)]
        texts.append(" ".join(rng.permutation([*filler, TELLING[ill]])))
    severity = 3 * (is_ill - 0.5) + age
    event, lost = rng.exponential(100 * np.exp(-severity)), rng.exponential(300, count)
    noisy = severity + rng.normal(size=count) / 2
    return pd.DataFrame(
        {
            "patient_id": [f"p{i:04}" for i in range(count)],
            "text": texts,
            "is_ill": is_ill,
            "age": np.where(rng.random(count) < 0.1, np.nan, (60 + 10 * age).round()),
            "ward": rng.choice(["North", "South"], count),
            "dead": (event < lost).astype(int),
            "days": np.minimum(event, lost).round(1),
            "worse": (noisy > 0).astype(int),
            "grade": np.array(["low", "middle", "high"])[np.digitize(noisy, [0, 2])],
            "stay": (20 + 3 * noisy).round(1),
        }
    )
