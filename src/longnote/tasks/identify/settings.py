"""The study's settings. They import nothing heavy."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from longnote.encoders.catalog import EncoderName
from longnote.encoders.pooling import Pooling
from longnote.settings import Settings, Several
from longnote.studies.settings import StudyRunSettings
from longnote.training.settings import ClassifierName, SearchSettings, TrainingSettings

HIERARCHIES = ("han", "htn")


class InclusionSettings(Settings):
    panel = "The cohort"

    drop_errors: bool = True
    """Leave out notes that are flagged as errors."""
    require_encounter: bool = False
    """Leave out notes without an admission id."""
    require_charttime: bool = False
    """Leave out notes without a chart time."""
    drop_duplicates: bool = True
    """Of a patient's notes with the same text, keep the first."""
    drop_contained: bool = True
    """Leave out a note that is contained in a longer one of the same patient and chart time."""
    cohort_category: Several[str] = ()
    """Study only notes of this category. Repeatable. Unlike --category, it leaves the corpus whole."""
    remove_marks: bool = True
    """Remove MIMIC's [** **] marks, whose shifted dates give a patient away."""
    remove_copied: bool = False
    """Remove every sentence that occurs in more than one note."""
    iqr_limit: PositiveFloat | None = None
    """Leave out patients whose note count is this many interquartile ranges above the third quartile."""
    min_notes: int = Field(2, ge=2)
    """Leave out patients with fewer notes."""
    max_patients: PositiveInt | None = None
    """Study a fixed random sample of this many patients."""


class PairSettings(Settings):
    panel = "Splits and pairs"

    test_share: float = Field(0.2, gt=0, lt=1)
    """The share of patients that is tested on."""
    validation_share: float = Field(0.125, ge=0, lt=1)
    """The share of the training patients on which classifiers and hyperparameters are chosen."""
    encoder_share: float = Field(0.5, gt=0, lt=1)
    """The share of the other training patients that trains HAN and HTN. The rest fit their classifiers."""
    draws: PositiveInt = 1
    """Target notes for each patient, as far as the chart has that many."""
    target: Literal["random", "latest"] = "random"
    """Which note is held out."""
    negatives: Literal["random", "look_alike"] = "random"
    """The wrong patient of a pair: any other of the split, or the most similar, which leaves out concat by default."""

    @model_validator(mode="after")
    def _latest_is_one_note(self) -> Self:
        if self.target == "latest" and self.draws > 1:
            raise ValueError("A chart has one latest note, so --target latest needs --draws 1")
        return self


class HierarchySettings(TrainingSettings):
    panel = "HAN and HTN"

    train_backbone: bool = False
    """Train the language model under HAN and HTN too, as the paper describes. This needs GPUs."""
    backbone_learning_rate: PositiveFloat = 2e-5
    """The learning rate of a trained backbone."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """Dropout in HAN and HTN."""
    chart_notes: PositiveInt = 50
    """HAN and HTN read a history's last notes, up to this many."""
    han_sentences: PositiveInt = 34
    """HAN reads a note's first sentences, up to this many."""
    han_width: PositiveInt = 256
    """The width of each direction of HAN's BiLSTMs."""
    htn_sentences: PositiveInt = 80
    """HTN reads a note's first sentences, up to this many."""
    htn_tokens: PositiveInt = 64
    """HTN reads a sentence's first tokens, up to this many."""
    htn_layers: PositiveInt = 2
    """Transformer layers at each of HTN's upper levels."""


class StudySettings(HierarchySettings, SearchSettings, PairSettings, InclusionSettings):
    panel = "The sweep"

    encoder: Several[Literal[EncoderName, "han", "htn", "tfidf"]] = Field(("bert_te_sliding",), min_length=1)
    """Repeatable."""
    pooling: Several[Literal["att", Pooling]] = Field(("att", "avg", "max", "mean_max"), min_length=1)
    """Repeatable. att applies to han alone."""
    features: Several[Literal["concat", "interaction"]] = Field(("concat", "interaction"), min_length=1)
    """A pair's two vectors side by side, as published, or their absolute difference and product. Repeatable."""
    classifier: Several[Literal[ClassifierName, "cosine", "fusion"]] = Field(
        ("lr", "rf", "dt", "svm", "xgboost", "cosine"), min_length=1
    )
    """Repeatable. cosine is the untrained baseline, and fusion the matcher of `audit`."""
    seeds: PositiveInt = 3
    """How many times to draw the splits and pairs."""
    select_on: Literal["validation", "test"] = "validation"
    """Where the best classifier is chosen. The paper chose on test, which flatters the result."""
    rank: bool = True
    """Also find how often the true patient ranks first among all test patients."""
    published: Literal["mimic", "necker"] | None = None
    """Show the paper's figures for this corpus beside the results."""

    def poolings_of(self, encoder: str) -> list[str]:
        """Those of the chosen poolings that apply to this encoder."""
        return [pooling for pooling in self.pooling if pooling != "att" or encoder == "han"]

    @model_validator(mode="before")
    @classmethod
    def _look_alikes_need_interaction(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Each history is then in as many right pairs as wrong ones, so no column of `concat` tells them apart."""
        return {"features": "interaction"} | values if values.get("negatives") == "look_alike" else values

    @model_validator(mode="after")
    def _grid_can_run(self) -> Self:
        if idle := [name for name in self.encoder if not self.poolings_of(name)]:
            raise ValueError(
                f"att is for han alone, which leaves {idle[0]} without a pooling. Add another --pooling"
            )
        if "fusion" in self.classifier and set(self.encoder) <= set(HIERARCHIES):
            raise ValueError(
                "fusion needs note vectors, which han and htn do not give. Add another --encoder"
            )
        if self.validation_share == 0 and self.select_on == "validation":
            raise ValueError("Choosing on validation patients needs a --validation-share above 0")
        return self


class IdentifySettings(StudySettings, StudyRunSettings):
    """Run the patient-note identification study."""

    panel = "The sweep"

    common = ("model", "encoder", "pooling", "classifier", "seeds", "dry_run")

    xgboost_engine: Literal["trial", "xgboost_ray", "ray_train"] = "trial"
    """Train XGBoost inside the trial, or across workers by one of two engines."""
    xgboost_workers: PositiveInt = 2
    """Workers for each XGBoost trial, when an engine distributes it."""
    train_workers: PositiveInt | None = None
    """Workers that train HAN and HTN. By default one, or one for each GPU if the backbone is trained."""

    def distributes(self, classifier: str) -> bool:
        """Whether this classifier trains across workers, and not inside its trial."""
        return classifier == "xgboost" and self.xgboost_engine != "trial"
