"""Settings that pretraining and the outcome study share. They import nothing heavy."""

from pydantic import Field

from longnote.settings import Settings, Source


class HoldoutSettings(Settings):
    splits: Source | None = None
    """A table of `patient_id` and `split`: train, validation or test. It takes the place of --test-share."""
    test_share: float = Field(0.1, ge=0, lt=1)
    """The share of patients in the fixed test set, chosen by a hash of their ids."""


class CleaningSettings(Settings):
    clean_text: bool = False
    """Clean text as Clinical XLNet's authors did: lower case, with no bracketed spans and no digits."""
