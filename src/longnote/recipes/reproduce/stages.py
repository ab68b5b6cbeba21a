"""The stages of the Clinical XLNet job, each a command with its settings."""

from dataclasses import dataclass
from typing import Any

from longnote.commands import FOLDERS, PRETRAINING_RUNS
from longnote.corpus.memory import MemoryTable, TableInput
from longnote.engine.settings import ClusterSettings
from longnote.errors import InputError, without_credentials
from longnote.io.outputs import Summary, read_summary
from longnote.io.storage import Location
from longnote.io.store import fingerprint
from longnote.recipes.reproduce.settings import ReproduceSettings
from longnote.tasks.outcome.methods import METHODS, method_named
from longnote.tasks.outcome.settings import OutcomeSettings
from longnote.tasks.outcome.study.grid import plan_grid
from longnote.tasks.pretrain.settings import PretrainSettings
from longnote.tasks.ventilation.cohort import NOTE_CATEGORIES
from longnote.tasks.ventilation.settings import CohortSettings
from longnote.tasks.ventilation.tables import TABLE_NAMES, is_needed

Options = dict[str, Any]

_OUTCOMES = ("prolonged_ventilation", "mortality_90d")
# The paper has a fixed test set, however small the cohort is.
_STUDY_DEFAULTS: Options = {"method": ("tfidf", "xgboost"), "test_share": 0.1}
# Each method that is pretrained on notes, and the one whose model it starts from.
_PRETRAINED = {method: method.removeprefix("clinical_") for method in PRETRAINING_RUNS}


@dataclass(frozen=True)
class Stage:
    """One command of the job, with its settings and a signature that tells whether it is done."""

    name: str
    command: str
    options: Options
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
        """Record that this stage wrote the result with this summary."""
        self._mark.write_json(self._marked(summary))

    def describe(self) -> Summary:
        return {"stage": self.name, "is_done": self.is_done, "work": self.work, "folder": str(self.folder)}

    @property
    def _mark(self) -> Location:
        return self.folder.parent / ".runs" / f"{self.command}-stage.json"

    def _marked(self, summary: Summary) -> list[str]:
        return [self.signature, summary["finished"]]


def plan_stages(settings: ReproduceSettings) -> list[Stage]:
    """List the job's stages in order. Every stage's settings are checked here, before any runs."""
    root, tables = Location.parse(settings.out), Location.parse(settings.mimic_dir)
    files, written = _find_tables(tables), tables.times_written()
    inputs = {name: written[name] for name in files.values()}
    fixed = {name: (root / f"cohort/{name}.parquet").uri for name in ("notes", "labels")} | {
        "out": settings.out
    }
    options: Options = (
        _cluster(settings)
        | {"replace": _corpus_came_from(fixed["notes"], root)}
        | {"outcome": _OUTCOMES, "published": True}
        | _merged("outcome", _STUDY_DEFAULTS | settings.outcome, fixed)
    )
    study = OutcomeSettings.load(**options)
    if isinstance(study.splits, MemoryTable):
        raise InputError("The job tells from its files which stages are done, so give `splits` as a file.")
    if study.model:
        raise InputError(
            "`model` under `outcome` would replace the pretrained models too. Use `models` there."
        )
    if study.precision == "int8" and any("xlnet" in method for method in study.method):
        raise InputError("int8 does not serve XLNet. Give `outcome` another `precision`.")
    wanted = {method_named(method).ablation_of or method for method in study.method} - set(study.models)
    pretraining = [
        _pretraining(method, settings, study, tables / files["noteevents"], inputs)
        for method in _PRETRAINED
        if method in wanted
    ]
    before = [_cohort(settings, inputs), *pretraining]
    models = {stage.name: (stage.folder / "model").uri for stage in pretraining} | _given_models(study)
    trials = sum(map(len, plan_grid(study.outcome, {}, study)))
    work = (
        f"{trials} trials: {len(study.outcome)} outcomes, {len(study.methods)} methods, {study.seeds} seeds"
    )
    given = [model for name, model in _given_models(study).items() if name in study.method]
    signature = fingerprint({**settings.outcome, "before": [stage.signature for stage in before]})
    return [*before, Stage("outcome", "outcome", options | {"models": models}, work, given, signature)]


def _corpus_came_from(notes: str, root: Location) -> bool:
    """Whether the folder's corpus is an earlier cohort's, which the job may replace, and not the user's own."""
    used = (read_summary(root / FOLDERS["ingest"]) or {}).get("settings", {})
    return used.get("notes") == without_credentials(notes) and not used["append"]


def _cohort(settings: ReproduceSettings, inputs: Options) -> Stage:
    fixed = {"name": "ventilation", **settings.model_dump(include={"mimic_dir", "out", "memory_gb"})}
    options = _merged("cohort", settings.cohort, fixed)
    work = f"by the {CohortSettings.load(**options).rules} rules"
    return Stage("cohort", "cohort", options, work, [], fingerprint(settings.cohort | inputs))


def _pretraining(
    method: str, settings: ReproduceSettings, study: OutcomeSettings, notes: Location, inputs: Options
) -> Stage:
    general = _PRETRAINED[method]
    own = settings.pretrain | getattr(settings, f"pretrain_{general}")
    # From the study, so that the two cannot disagree on who is tested or how text is cleaned.
    fixed = study.model_dump(include={"splits", "test_share", "clean_text"})
    fixed |= {"notes": notes.uri, "out": (Location.parse(settings.out) / method).uri}
    options: Options = {"category": NOTE_CATEGORIES, "require_categories": False}
    options |= {} if own.get("from_scratch") else {"model": _given_models(study)[general]}
    options |= _merged("pretrain", own, fixed)
    loaded = PretrainSettings.load(**_cluster(settings) | options)
    work = f"{loaded.steps:,} steps of {loaded.batch_size} from {loaded.model or 'scratch'}"
    signature = fingerprint(
        {
            **options,
            **inputs,
            "files": [_content(loaded.splits), _content(loaded.model)],
        }
    )
    return Stage(
        method,
        "pretrain",
        _cluster(settings) | {"replace": True} | options,  # the folder is the job's own
        work,
        [loaded.model] if loaded.model else [],
        signature,
    )


def _given_models(study: OutcomeSettings) -> dict[str, str]:
    defaults = {name: model for name in METHODS if (model := method_named(name).default_model(study))}
    return defaults | study.models


def _cluster(settings: ReproduceSettings) -> Options:
    return settings.model_dump(include={*ClusterSettings.model_fields, "memory_gb"})


def _find_tables(folder: Location) -> dict[str, str]:
    present = [] if folder.is_file() else folder.files()
    files = {name.lower().partition(".")[0]: name for name in present if is_needed(name)}
    if missing := [name.upper() for name in TABLE_NAMES if name not in files]:
        raise InputError(f"{folder} has no {', '.join(missing)}. Give the folder of MIMIC-III's tables.")
    return files


def _merged(section: str, given: Options, fixed: Options) -> Options:
    if clash := sorted(set(given) & set(fixed)):
        raise InputError(
            f"The job sets '{clash[0]}' for `{section}` itself, or takes it from `outcome`. Remove it there."
        )
    return given | fixed


def _content(where: TableInput | None) -> Any:
    """When a file, or a folder's files, were last written. A hub id has none."""
    if not isinstance(where, str):
        return None
    place = Location.parse(where)
    return place.filesystem.get_file_info(place.path).mtime_ns if place.is_file() else place.times_written()
