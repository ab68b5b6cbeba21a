"""The settings of `reproduce`."""

from typing import Any, Literal

from longnote.engine.settings import ClusterSettings
from longnote.io.settings import FolderSettings, MemorySettings
from longnote.settings import PathOrUri


class ReproduceSettings(FolderSettings, MemorySettings, ClusterSettings):
    """Run the Clinical XLNet paper, from cohort to report."""

    arguments = ("paper", "mimic_dir")
    common = ("dry_run",)

    paper: Literal["clinical-xlnet"]
    """The paper. There is one: clinical-xlnet."""
    mimic_dir: PathOrUri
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
