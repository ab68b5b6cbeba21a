"""`adapt --static`: learn a tokenizer and a table from a sample of the charts, and save them."""

import logging

import safetensors.numpy
from tokenizers import Tokenizer

from longnote.encoders.models.checkpoint import MODULES
from longnote.errors import InputError
from longnote.io.outputs import Summary
from longnote.io.storage import Location
from longnote.io.workspace import Workspace
from longnote.schema import Floats
from longnote.tasks.adapt.charts import Charts
from longnote.tasks.adapt.method import Method
from longnote.tasks.adapt.sample import Sample
from longnote.tasks.adapt.settings import AdaptSettings
from longnote.tasks.adapt.static.table import learn_table, random_table
from longnote.tasks.adapt.static.vocabulary import learn_tokenizer
from longnote.tasks.adapt.tokens import count_tokens

log = logging.getLogger(__name__)

_METHOD = 2  # part of a run's name. Raise it when a change alters the model


class Static(Method):
    name = "static"
    refits = True

    def __init__(self, settings: AdaptSettings) -> None:
        self.settings = settings

    def describe(self) -> Summary:
        decisive = self.settings.model_dump(include={"dimensions", "least_patients", "seed"})
        return decisive | {"static": _METHOD}

    def train(self, charts: Charts, workspace: Workspace, folder: Location) -> Summary:
        sample = Sample.draw(charts)
        self.tokenizer = learn_tokenizer(sample.charts(), self.settings.least_patients)
        counts = count_tokens(self.tokenizer, sample.texts, unknown=0)
        if not counts.nnz:
            raise InputError(
                f"No word is in the notes of {self.settings.least_patients:,} patients. "
                "Add notes, or lower --least-patients."
            )
        log.info(f"Learning vectors for {counts.shape[1]:,} tokens from {sample.patients:,} patients.")
        table = learn_table(counts, sample.owners, self.settings.dimensions, self.settings.seed)
        _save(self.tokenizer, table, folder)
        return {"vocabulary": counts.shape[1], "patients_sampled": sample.patients}

    def untrained(self, spare: Location) -> str:
        table = random_table(self.tokenizer.get_vocab_size(), self.settings.dimensions, self.settings.seed)
        _save(self.tokenizer, table, spare)
        return spare.uri


def _save(tokenizer: Tokenizer, table: Floats, folder: Location) -> None:
    """Write what sentence-transformers would for StaticEmbedding and Normalize."""
    (folder / "tokenizer.json").write_bytes(tokenizer.to_str().encode())
    (folder / "model.safetensors").write_bytes(safetensors.numpy.save({"embedding.weight": table}))
    (folder / "config_sentence_transformers.json").write_json({"similarity_fn_name": "cosine"})
    (folder / MODULES).write_json(
        [
            {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.StaticEmbedding"},
            {"idx": 1, "name": "1", "path": "1_Normalize", "type": "sentence_transformers.models.Normalize"},
        ]
    )
