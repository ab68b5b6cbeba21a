"""Write the study's tables and report."""

import pandas as pd
import pyarrow as pa

from longnote.io.storage import Location
from longnote.reports.pages import write_report
from longnote.tasks.identify.design import IdentificationDesign
from longnote.tasks.identify.lengths import Lengths
from longnote.tasks.identify.networks.worker import curve_file
from longnote.tasks.identify.report import identification_report
from longnote.tasks.identify.results import Results
from longnote.tasks.identify.settings import HIERARCHIES
from longnote.text.words import tokens


def write_files(
    design: IdentificationDesign,
    results: Results,
    common: dict[str, pd.DataFrame],
    test_patients_seen: dict[str, int],
    folder: Location,
) -> None:
    """Write the study's tables, predictions and report. `common` holds the tables that every study has."""
    lengths, token_unit = _measure(design)
    tables = common | {
        "metrics": results.metrics,
        "best": results.best,
        "comparisons": results.comparisons,
        "lengths": lengths.table(design.pairs),
        "training": _training_curves(design),
    }
    page, latex = identification_report(
        design, results, tables, lengths.tokens, token_unit, test_patients_seen
    )
    write_report(folder, page, tables, latex)
    pairs = pd.concat([pairs.table(split) for pairs in design.pairs for split in pairs.splits])
    for name, table in {"predictions": results.predictions, "pairs": pairs}.items():
        (folder / f"{name}.parquet").write_table(pa.Table.from_pandas(table, preserve_index=False))


def _measure(design: IdentificationDesign) -> tuple[Lengths, str]:
    """Lengths in the first model's tokens, or in words if no encoder has a model."""
    cohort = design.cohort
    language = design.settings.language
    if not design.recipes:
        return Lengths.measure(cohort, lambda text: tokens(text.lower()), language), "words and signs"
    checkpoint = next(iter(design.recipes.values())).checkpoint
    tokenizer = checkpoint.load_tokenizer()
    lengths = Lengths.measure(
        cohort, lambda text: tokenizer.encode(text, add_special_tokens=False, verbose=False), language
    )
    return lengths, f"the tokens of {checkpoint.name}"


def _training_curves(design: IdentificationDesign) -> pd.DataFrame:
    return pd.DataFrame(
        vars(system) | {"seed": pairs.seed, "epoch": epoch, "held_out_loss": loss}
        for system in design.systems
        if system.encoder in HIERARCHIES
        for pairs in design.pairs
        if (file := curve_file(design.vectors_file(system, pairs.seed))).exists()
        for epoch, loss in enumerate(file.read_json())
    )
