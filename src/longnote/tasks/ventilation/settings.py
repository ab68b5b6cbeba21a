"""The cohort's settings. They import nothing heavy."""

from typing import Literal

from longnote.io.settings import FolderSettings, MemorySettings
from longnote.settings import PathOrUri, Settings


class VentilationSettings(Settings):
    mimic_dir: PathOrUri
    """The folder of MIMIC-III's tables, as CSV, gzipped CSV or Parquet."""
    rules: Literal["paper", "released"] = "paper"
    """The rules of the paper's text, or those of its released code, which gave the published cohort."""
    still_ventilated: bool = False
    """Keep only patients who are ventilated at 48 hours, when the prediction is made."""


class CohortSettings(FolderSettings, MemorySettings, VentilationSettings):
    """Build the ventilation cohort from MIMIC-III."""

    arguments = ("name", "mimic_dir")
    common = ("rules", "still_ventilated")

    name: Literal["ventilation"]
    """The cohort. There is one: ventilation."""
