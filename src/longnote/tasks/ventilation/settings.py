"""The cohort's settings. They import nothing heavy."""

from typing import Literal

from longnote.settings import Place, Settings


class VentilationSettings(Settings):
    mimic_dir: Place
    """The folder of MIMIC-III's tables, as CSV, gzipped CSV or Parquet."""
    rules: Literal["paper", "released"] = "paper"
    """The rules of the paper's text, or those of its released code, which gave the published cohort."""
    still_ventilated: bool = False
    """Keep only patients who are ventilated at 48 hours, when the prediction is made."""
