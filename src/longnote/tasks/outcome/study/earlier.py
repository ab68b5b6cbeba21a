"""A study must not cost the models of the one that was in its folder before."""

import numpy as np
import pandas as pd

from longnote.corpus.examples.table import KEYS
from longnote.errors import InputError
from longnote.io.outputs import Output, published_files
from longnote.tasks.outcome.examples.selection import with_keys
from longnote.tasks.outcome.kinds import Outcome
from longnote.tasks.outcome.labels.table import Labels


def refuse_another_study(output: Output, labels: Labels) -> None:
    """Refuse unless these labels hold all that the earlier study was fitted on. They may hold more."""
    file = output.folder / "examples.parquet"
    if not _model_files(output) or not file.exists():
        return
    outcomes = {outcome.name: outcome for outcome in labels.outcomes}
    for name, earlier in file.read_table().to_pandas().groupby("outcome"):
        if name not in outcomes or not _has_all(labels.table, outcomes[name], earlier):
            raise InputError(
                f"{output.folder} holds models of '{name}' that were fitted on other labels. "
                "Give another --out, or --replace-study to delete them."
            )


def keep_other_models(output: Output) -> None:
    """Add to the draft the earlier models that this run has not fitted again, such as those of other methods."""
    fitted = {folder.name for folder in (output.draft / "models").folders()}
    for name in _model_files(output):
        if name.split("/")[1] not in fitted:
            (output.folder / name).copy_to(output.draft / name)


def _model_files(output: Output) -> list[str]:
    published = published_files(output.folder).intersection(output.folder.files())
    return [name for name in published if name.startswith("models/")]


def _has_all(table: pd.DataFrame, outcome: Outcome, earlier: pd.DataFrame) -> bool:
    rows = table[table[outcome.name].notna()]
    now = rows[KEYS.names].assign(**outcome.kind.label_columns(rows[outcome.name].to_numpy(float)))
    now["time"] = rows[outcome.time_column] if outcome.time_column else np.nan
    # A class's number changes when another class is added, so its name is compared.
    compared = [*KEYS.names, "true_class" if "true_class" in now else "label", "time"]
    if compared[-2] not in earlier:
        return False
    before = with_keys(earlier.reindex(columns=compared)).to_pandas()
    now = with_keys(now[compared]).to_pandas()
    return len(pd.concat([now, before]).drop_duplicates()) == len(now)
