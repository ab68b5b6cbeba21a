"""Write the study's tables and report."""

from typing import Any

import pandas as pd
import pyarrow as pa

from longnote.io.storage import Location
from longnote.reports.pages import write_report
from longnote.tasks.identify.lengths import Lengths
from longnote.tasks.identify.networks.worker import curve_file
from longnote.tasks.identify.report import identification_report
from longnote.tasks.identify.results import Results
from longnote.tasks.identify.settings import HIERARCHIES
from longnote.tasks.identify.study import IdentificationStudy
from longnote.text.words import tokens


def write_outputs(
    study: IdentificationStudy,
    results: Results,
    flow: list[dict[str, Any]],
    search: pd.DataFrame,
    failures: pd.DataFrame,
    folder: Location,
) -> None:
    """Write the study's tables, predictions and report."""
    lengths, unit = _measure(study)
    tables = {name: getattr(results, name) for name in ("metrics", "comparisons", "best")}
    tables |= {"flow": pd.DataFrame(flow), "lengths": lengths.table(study.pairs), "search": search}
    tables |= {"training": _training_curves(study), "failures": failures}
    page, latex = identification_report(study, results, tables, lengths.tokens, unit)
    write_report(folder, page, tables, latex)
    pairs = pd.concat([pairs.table(split) for pairs in study.pairs for split in pairs.splits])
    for name, table in {"predictions": results.predictions, "pairs": pairs}.items():
        (folder / f"{name}.parquet").write_table(pa.Table.from_pandas(table, preserve_index=False))


def _measure(study: IdentificationStudy) -> tuple[Lengths, str]:
    """Lengths in the first model's tokens, or in words if no encoder has a model."""
    cohort, language = study.cohort, study.settings.language
    if not study.recipes:
        return Lengths.measure(cohort, lambda text: tokens(text.lower()), language), "words and signs"
    checkpoint = next(iter(study.recipes.values())).checkpoint
    tokenizer = checkpoint.load_tokenizer()
    lengths = Lengths.measure(
        cohort, lambda text: tokenizer.encode(text, add_special_tokens=False, verbose=False), language
    )
    return lengths, f"the tokens of {checkpoint.name}"


def _training_curves(study: IdentificationStudy) -> pd.DataFrame:
    return pd.DataFrame(
        vars(system) | {"seed": pairs.seed, "epoch": epoch, "held_out_loss": loss}
        for system in study.systems
        if system.encoder in HIERARCHIES
        for pairs in study.pairs
        if (file := curve_file(study.vectors_file(system, pairs.seed))).exists()
        for epoch, loss in enumerate(file.read_json())
    )
