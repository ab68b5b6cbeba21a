"""The stages of the Clinical XLNet job, each a command with its settings."""

from dataclasses import dataclass
from typing import Any

from longnote.encoders.catalog import BERT, ENCODERS
from longnote.errors import InputError
from longnote.models.language.settings import XLNET
from longnote.outputs import Summary, read_summary
from longnote.pipeline.settings import (
    ClusterSettings,
    CohortCommandSettings,
    OutcomeSettings,
    PretrainSettings,
    ReproduceSettings,
)
from longnote.storage import Location
from longnote.store import fingerprint
from longnote.tasks.outcome.grid import plan_grid
from longnote.tasks.outcome.methods import MEAN
from longnote.tasks.ventilation.cohort import NOTE_CATEGORIES
from longnote.tasks.ventilation.tables import TABLE_NAMES, is_needed

_OUTCOMES = ("prolonged_ventilation", "mortality_90d")
# For each method that is pretrained on notes, its general counterpart and that one's default model.
_PRETRAINED = {"clinical_xlnet": ("xlnet", XLNET), "clinical_bert": ("bert", BERT)}


@dataclass(frozen=True)
class Stage:
    name: str
    command: str
    options: dict[str, Any]
    work: str  # in words
    given_models: list[str]
    signature: str  # of its settings and of MIMIC's files

    @property
    def folder(self) -> Location:
        return Location.parse(self.options["out"]) / self.command

    @property
    def is_done(self) -> bool:
        """Whether the folder still holds what this stage wrote, from the same settings and files."""
        summary = read_summary(self.folder)
        return summary is not None and self._mark.exists() and self._mark.read_json() == self._marked(summary)

    def mark_done(self, summary: Summary) -> None:
        self._mark.write_json(self._marked(summary))

    def describe(self) -> Summary:
        return {"stage": self.name, "is_done": self.is_done, "work": self.work, "folder": str(self.folder)}

    @property
    def _mark(self) -> Location:
        return self.folder.parent / ".runs" / f"{self.command}-stage.json"

    def _marked(self, summary: Summary) -> list[str]:
        return [self.signature, summary["finished"]]


def plan_stages(settings: ReproduceSettings) -> list[Stage]:
    """Every stage's settings are checked here, before any runs."""
    root, tables = Location.parse(settings.out), Location.parse(settings.mimic_dir)
    files = _find_tables(tables)
    written = tables.times_written()
    inputs = {name: written[name] for name in files.values()}
    cluster = settings.model_dump(include={*ClusterSettings.model_fields, "memory_gb"})

    cohort = {"name": "ventilation", "mimic_dir": settings.mimic_dir, "out": settings.out}
    cohort = _merged("cohort", settings.cohort, cohort) | {"memory_gb": settings.memory_gb}
    rules = CohortCommandSettings.load(**cohort).rules
    stages = [
        Stage(
            "cohort",
            "cohort",
            cohort,
            f"by the {rules} rules",
            [],
            fingerprint({**settings.cohort, **inputs}),
        )
    ]

    study = {"notes": (root / "cohort/notes.parquet").uri, "labels": (root / "cohort/labels.parquet").uri}
    study = (
        cluster
        | {"outcome": _OUTCOMES, "published": True}
        | _merged("outcome", settings.outcome, study | {"out": settings.out})
    )
    chosen = OutcomeSettings.load(**study)
    if chosen.model:
        raise InputError(
            "`model` under `outcome` would replace the pretrained models too. Use `models` there."
        )
    models = {name: chosen.model_for(name, default) for name, default in _PRETRAINED.values()}
    models["xgboost"] = chosen.model_for("xgboost", ENCODERS[chosen.encoder].default_model)
    given = [model for name, model in (models | dict(chosen.models)).items() if name in chosen.method]
    wanted = {"clinical_xlnet" if method == MEAN else method for method in chosen.method} - set(chosen.models)

    for method, (general, _) in ((name, pair) for name, pair in _PRETRAINED.items() if name in wanted):
        own = settings.pretrain | getattr(settings, f"pretrain_{general}")
        # From the study, so that the two cannot disagree on who is tested or how text is cleaned.
        fixed = {name: getattr(chosen, name) for name in ("splits", "test_share", "clean_text")}
        fixed |= {"notes": (tables / files["noteevents"]).uri, "out": (root / method).uri}
        start = {} if own.get("from_scratch") else {"model": models[general]}
        options = (
            {"category": NOTE_CATEGORIES, "require_categories": False}
            | start
            | _merged("pretrain", own, fixed)
        )
        loaded = PretrainSettings.load(**cluster | options)
        work = f"{loaded.steps:,} steps of {loaded.batch_size} from {loaded.model or 'scratch'}"
        signature = fingerprint(
            {**options, **inputs, "files": [_content(loaded.splits), _content(loaded.model)]}
        )
        stages.append(
            Stage(
                method, "pretrain", cluster | options, work, [loaded.model] if loaded.model else [], signature
            )
        )
        models[method] = (root / method / "pretrain/model").uri

    trials = sum(map(len, plan_grid(chosen.outcome, {}, chosen)))
    work = (
        f"{trials} trials: {len(chosen.outcome)} outcomes, {len(chosen.method)} methods, {chosen.seeds} seeds"
    )
    signature = fingerprint({**settings.outcome, "before": [stage.signature for stage in stages]})
    return [
        *stages,
        Stage("outcome", "outcome", study | {"models": models | dict(chosen.models)}, work, given, signature),
    ]


def _find_tables(folder: Location) -> dict[str, str]:
    present = [] if folder.is_file() else folder.files()
    files = {name.lower().partition(".")[0]: name for name in present if is_needed(name)}
    if missing := [name.upper() for name in TABLE_NAMES if name not in files]:
        raise InputError(f"{folder} has no {', '.join(missing)}. Give the folder of MIMIC-III's tables.")
    return files


def _merged(section: str, given: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
    if clash := sorted(set(given) & set(fixed)):
        raise InputError(
            f"The job sets '{clash[0]}' for `{section}` itself, or takes it from `outcome`. Remove it there."
        )
    return given | fixed


def _content(where: str | None) -> Any:
    """When a file, or a folder's files, were last written. A hub id has none."""
    if where is None:
        return None
    place = Location.parse(where)
    return place.filesystem.get_file_info(place.path).mtime_ns if place.is_file() else place.times_written()
