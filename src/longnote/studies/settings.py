"""The settings of every study. They import nothing heavy."""

from pydantic import PositiveInt

from longnote.engine.settings import EncodingRunSettings
from longnote.training.settings import ProvenanceSettings


class StudyRunSettings(ProvenanceSettings, EncodingRunSettings):
    panel = "The sweep"

    trial_cpus: PositiveInt = 1
    """CPUs for each trial, or for each of its workers if it has any."""
    dry_run: bool = False
    """Report the patients, the splits and the planned trials, and change nothing."""
