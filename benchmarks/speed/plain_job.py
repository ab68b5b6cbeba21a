"""The Ray Data job that a user would write: sentence-transformers in `map_batches`, on a given cluster."""

import os
import sys

import numpy as np
import ray

_BATCH_SIZE = 8  # its best on a CPU


class Encode:
    def __init__(self, model: str) -> None:
        from sentence_transformers import SentenceTransformer

        self.model = SentenceTransformer(model, device="cpu")

    def __call__(self, batch: dict) -> dict:
        from longnote.encoders.inputs.sentences import split_sentences

        notes = [split_sentences(text) for text in batch["text"]]
        vectors = self.model.encode([sentence for note in notes for sentence in note], batch_size=_BATCH_SIZE)
        by_note = np.split(vectors, np.cumsum([len(note) for note in notes])[:-1])
        return {"note_id": batch["note_id"], "vector": np.stack([rows.mean(0) for rows in by_note])}


def main(notes: str, out: str, model: str) -> None:
    ray.init(address=os.environ["RAY_ADDRESS"])
    workers = int(ray.cluster_resources()["CPU"])
    # Each step is materialised, since actors that hold every CPU would starve the reading and the writing.
    dataset = ray.data.read_parquet(notes).repartition(6 * workers).materialize()
    pool = ray.data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=1)
    encoded = dataset.map_batches(
        Encode, fn_constructor_args=(model,), batch_size=None, compute=pool, num_cpus=1
    )
    encoded.materialize().write_parquet(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
