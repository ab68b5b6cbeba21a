"""Each command's settings. The command line is built from these, so they import nothing heavy."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from longnote.corpus.settings import MemorySettings, SourceSettings
from longnote.encoders.catalog import EncoderName, Precision
from longnote.encoders.settings import EncodingSettings, WorkerSettings
from longnote.models.language.settings import PretrainingSettings, ScratchSettings
from longnote.models.settings import ProvenanceSettings
from longnote.pooling import Pooling
from longnote.settings import Place, Settings, Several, Source
from longnote.tasks.audit.settings import AuditOptions, SimilarOptions
from longnote.tasks.identification.settings import StudySettings
from longnote.tasks.outcome.settings import OutcomeStudySettings
from longnote.tasks.settings import CleaningSettings, HoldoutSettings
from longnote.tasks.ventilation.settings import VentilationSettings


class FolderSettings(Settings):
    out: Place = "longnote-out"
    """The folder for the corpus and all results."""


class ClusterSettings(Settings):
    store: Place | None = None
    """Where vectors are kept for reuse; corpora may share one. By default, `store` under --out."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """auto takes GPUs if the cluster has or can start any, else CPUs."""
    workers: PositiveInt | None = None
    """The number of encoding workers. By default, as many as the cluster holds."""
    workers_per_gpu: PositiveInt = 1
    """Encoding workers that share a GPU, so that one computes while others read, tokenise and write."""
    cpus: PositiveInt | None = None
    """The CPUs that the embedded Ray may use. By default, all. No effect on a cluster."""
    wait_seconds: NonNegativeFloat = 900
    """How long to wait for a first worker, as when an autoscaler has to start one."""


class IngestSettings(FolderSettings, SourceSettings):
    pass


class EncodingRunSettings(ClusterSettings, EncodingSettings, IngestSettings):
    pass


class EmbedSettings(EncodingRunSettings):
    encoder: EncoderName = "bert_te_sliding"
    """How a note is cut into segments, and which states make a segment's vector."""
    pooling: Pooling = "mean_max"
    """Applied at each level: tokens, segments, notes."""
    export_notes: bool = True
    """Write note vectors as well as patient vectors."""
    dry_run: bool = False
    """Report notes, tokens, work left, time and disk needed, and change nothing."""


class IdentifySettings(StudySettings, ProvenanceSettings, EncodingRunSettings):
    trial_cpus: PositiveInt = 1
    """CPUs for each trial, or for each of its XGBoost workers."""
    xgboost_engine: Literal["trial", "xgboost_ray", "ray_train"] = "trial"
    """Train XGBoost inside the trial, or across workers by one of two engines."""
    xgboost_workers: PositiveInt = 2
    """Workers for each XGBoost trial, when an engine distributes it."""
    train_workers: PositiveInt | None = None
    """Workers that train HAN and HTN. By default one, or every running GPU if the backbone is trained."""
    dry_run: bool = False
    """Report the cohort and the planned trials, and change nothing."""

    def distributes(self, classifier: str) -> bool:
        return classifier == "xgboost" and self.xgboost_engine != "trial"


class PretrainSettings(
    PretrainingSettings, ScratchSettings, HoldoutSettings, CleaningSettings, ClusterSettings, IngestSettings
):
    model: Source | None = None
    """An XLNet or a masked language model to start from, by id or folder. By default, xlnet/xlnet-base-cased."""
    train_workers: PositiveInt | None = None
    """Workers that train. By default every running GPU, or one worker on CPUs."""

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if self.model and self.from_scratch:
            raise ValueError("Give --model or --from-scratch, not both")
        sizes = self.model_dump(include=set(ScratchSettings.model_fields), exclude_defaults=True)
        if sizes and not self.from_scratch:
            raise ValueError("--layers, --width, --heads and --vocabulary need --from-scratch")
        return self


class OutcomeSettings(OutcomeStudySettings, EncodingRunSettings):
    trial_cpus: PositiveInt = 1
    """CPUs for each trial, or for each of its training workers."""
    train_workers: PositiveInt = 1
    """Ray Train workers for each trial. As many trials run at once as the cluster holds."""
    checkpoint_seconds: NonNegativeFloat = 60
    """An epoch ends with a checkpoint if the last one is at least this old."""
    dry_run: bool = False
    """Report the examples, the splits and the planned trials, and change nothing."""


class PredictSettings(ClusterSettings, WorkerSettings, IngestSettings):
    fitted: Source | None = None
    """A model that `outcome` saved: a folder of outcome/models. Required."""
    examples: Source | None = None
    """A table of `patient_id`, and optionally `encounter_id` and `prediction_time`. By default, every patient."""
    precision: Literal["auto", Precision] = "auto"
    """auto is the precision of the study that fitted the model, or fp32 after int8, or after fp16 without a GPU."""


class ReproduceSettings(FolderSettings, MemorySettings, ClusterSettings):
    paper: Literal["clinical-xlnet"]
    """The paper. There is one: clinical-xlnet."""
    mimic_dir: Place
    """The folder of MIMIC-III's tables, as CSV, gzipped CSV or Parquet."""
    dry_run: bool = False
    """Check the tables and every stage's settings, list the stages, and change nothing."""
    cohort: dict[str, Any] = {}  # noqa: RUF012
    """Settings of `cohort`."""
    pretrain: dict[str, Any] = {}  # noqa: RUF012
    """Settings of `pretrain`, for both models."""
    pretrain_xlnet: dict[str, Any] = {}  # noqa: RUF012
    """Settings of `pretrain` for Clinical XLNet alone."""
    pretrain_bert: dict[str, Any] = {}  # noqa: RUF012
    """Settings of `pretrain` for ClinicalBERT alone."""
    outcome: dict[str, Any] = {}  # noqa: RUF012
    """Settings of `outcome`."""


class EraseSettings(FolderSettings, MemorySettings):
    patient: Several[str] = ()
    """A patient to erase. Repeatable. Without one, what is left of notes that the corpus no longer has is erased."""
    store: Several[Place] | None = None
    """A store outside --out that this folder has used. Repeatable. It keeps only this corpus's vectors."""
    confirm: bool = False
    """Delete. Without this, the command only says what it would delete."""


class CohortCommandSettings(FolderSettings, MemorySettings, VentilationSettings):
    name: Literal["ventilation"]
    """The cohort. There is one: ventilation."""


class AuditSettings(AuditOptions, EncodingRunSettings):
    pass


class SimilarSettings(SimilarOptions, EncodingRunSettings):
    pass


class DemoSettings(ClusterSettings):
    out: Place = "longnote-demo"
    """The folder for the generated notes and all results."""
    patients: int = Field(80, ge=20)
    """How many patients to generate."""
    pretrain: bool = True
    """Also pretrain a tiny XLNet, which takes about half a minute."""
    model: Place = "sentence-transformers/all-MiniLM-L6-v2"
    """A Hugging Face encoder, by id or folder."""
