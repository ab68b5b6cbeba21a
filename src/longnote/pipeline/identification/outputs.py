"""Write the study's tables and report."""

import re
from typing import Any

import pandas as pd
import pyarrow as pa

from longnote.pipeline.identification.fitting import curve_file
from longnote.pipeline.identification.study import Study
from longnote.pipeline.identification.trials import Sweep
from longnote.report.identification import Findings, identification_report
from longnote.report.tables import to_csv
from longnote.storage import Location
from longnote.tasks.identification.lengths import Lengths
from longnote.tasks.identification.paper import PUBLISHED, departures
from longnote.tasks.identification.results import Results
from longnote.tasks.identification.settings import HIERARCHIES


def write_outputs(
    study: Study, sweep: Sweep, results: Results, flow: list[dict[str, Any]], folder: Location
) -> None:
    settings = study.settings
    lengths, unit = _measure(study)
    failures = [
        trial.labels | {"parameters": trial.parameters_text, "reason": why}
        for trial, why in sweep.failures.items()
    ]
    published = PUBLISHED.get(settings.published or "")
    findings = Findings(
        flow=pd.DataFrame(flow),
        splits={name: len(patients) for name, patients in study.pairs[0].splits.items()},
        lengths=lengths.table(study.pairs),
        note_tokens=lengths.tokens,
        token_unit=unit,
        best=results.best,
        metrics=results.metrics,
        comparisons=results.comparisons,
        best_predictions={
            row: results.best_predictions(row) for row, trials in results.chosen.items() if trials
        },
        training=_training_curves(study),
        failures=pd.DataFrame(failures),
        departures=departures(settings, study.recipes, flow),
        published=vars(published) if published else None,
        settings=settings.model_dump(mode="json"),
    )
    page, latex = identification_report(findings)
    tables = {
        "metrics": findings.metrics,
        "comparisons": findings.comparisons,
        "best": findings.best,
        "flow": findings.flow,
        "lengths": findings.lengths,
        "search": sweep.search_table(),
        "training": findings.training,
        "failures": findings.failures,
    }
    texts = {f"{name}.csv": to_csv(table) for name, table in tables.items() if len(table.columns)}
    for name, text in (
        texts | {f"latex/{name}.tex": text for name, text in latex.items()} | {"report.html": page}
    ).items():
        (folder / name).write_bytes(text.encode())
    pairs = pd.concat([pairs.table(split) for pairs in study.pairs for split in pairs.splits])
    for name, table in {"predictions": results.predictions, "pairs": pairs}.items():
        (folder / f"{name}.parquet").write_table(pa.Table.from_pandas(table, preserve_index=False))


def _measure(study: Study) -> tuple[Lengths, str]:
    """Lengths in the first model's tokens, or in words if no encoder has a model."""
    cohort, language = study.cohort, study.settings.language
    if not study.recipes:
        return Lengths.measure(
            cohort, lambda text: re.findall(r"\w+|\S", text.lower()), language
        ), "words and signs"
    checkpoint = next(iter(study.recipes.values())).checkpoint
    tokenizer = checkpoint.load_tokenizer()
    lengths = Lengths.measure(
        cohort, lambda text: tokenizer.encode(text, add_special_tokens=False, verbose=False), language
    )
    return lengths, f"the tokens of {checkpoint.name}"


def _training_curves(study: Study) -> pd.DataFrame:
    return pd.DataFrame(
        vars(system) | {"seed": pairs.seed, "epoch": epoch, "held_out_loss": loss}
        for system in study.systems
        if system.encoder in HIERARCHIES
        for pairs in study.pairs
        if (file := curve_file(study.vectors_file(system, pairs.seed))).exists()
        for epoch, loss in enumerate(file.read_json())
    )
