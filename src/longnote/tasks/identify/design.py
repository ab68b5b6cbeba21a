"""What a study is made of, and the name under which each piece of its work is kept."""

from dataclasses import asdict, dataclass
from functools import cache, cached_property
from typing import Any

from longnote.corpus.parts import Corpus
from longnote.encoders.catalog import ENCODERS, EncoderPreset
from longnote.encoders.embedding import mention_own_recipe
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.recipe import Recipe
from longnote.io.cache import NETWORK_LIBRARIES, TRIAL_LIBRARIES
from longnote.io.storage import Location
from longnote.matcher.saving import FORMAT as MATCHER_FORMAT
from longnote.studies.design import Design
from longnote.studies.trial import NO_MODEL
from longnote.tasks.identify.cohort import Cohort
from longnote.tasks.identify.pairs import Pairs
from longnote.tasks.identify.settings import HIERARCHIES, HierarchySettings, IdentifySettings, PairSettings
from longnote.tasks.identify.trial import System, Trial
from longnote.text.tokenisers import TOKENISER

# Part of every name. Raise it when a change alters what a trial or a training gives.
_METHOD = 1


def resolve_recipes(settings: IdentifySettings) -> dict[str, Recipe]:
    """How each chosen encoder, TF-IDF aside, cuts notes for its model."""
    resolve = cache(Checkpoint.resolve)
    recipes: dict[str, Recipe] = {}
    for name in (name for name in settings.encoder if name != "tfidf"):
        encoder, chosen = ENCODERS.get(name, ENCODERS["bert_te_sliding"]), settings
        if name == "htn":
            encoder = EncoderPreset("sentence", "cut", "tokens", settings.htn_tokens)
            chosen = settings.model_copy(update=dict.fromkeys(("window", "stride", "unit", "overflow")))
        recipes[name] = Recipe.of(
            encoder, resolve(settings.model_for(name, encoder.default_model(settings.language))), chosen
        )
        mention_own_recipe(name, recipes[name])
    return recipes


@dataclass(frozen=True)
class IdentificationDesign(Design[Trial]):
    """All that decides the study's trials: its settings, pairs, encoders and precision."""

    settings: IdentifySettings
    pairs: list[Pairs]  # by seed
    recipes: dict[str, Recipe]

    @property
    def notes(self) -> Corpus:
        return self.cohort.corpus

    @property
    def language_models(self) -> set[Checkpoint]:
        return {recipe.checkpoint for recipe in self.recipes.values()}

    @property
    def test_patients(self) -> set[str]:
        return {self.cohort.patient_ids[patient] for pairs in self.pairs for patient in pairs.splits["test"]}

    @property
    def cohort(self) -> Cohort:
        return self.pairs[0].cohort

    @property
    def split_sizes(self) -> dict[str, int]:
        """The patients in each split, which is the same number under every seed."""
        return {name: len(patients) for name, patients in self.pairs[0].splits.items()}

    @cached_property
    def systems(self) -> list[System]:
        return [
            System(name, self.recipes[name].checkpoint.name if name in self.recipes else NO_MODEL, pooling)
            for name in self.settings.encoder
            for pooling in self.settings.poolings_of(name)
        ]

    def vectors_file(self, system: System, seed: int) -> Location:
        """The cache file for the vectors of a trained HAN or HTN."""
        return self.cache.entry(
            "identify/vectors", self._describe_vectors(system, seed), NETWORK_LIBRARIES, ".parquet"
        )

    def checkpoint_folder(self, system: System) -> Location:
        return self.cache.entry("identify/checkpoints", self._describe_vectors(system, 0), NETWORK_LIBRARIES)

    def result_file(self, trial: Trial) -> Location:
        """The cache file for a trial's scored pairs, named by a hash of all that decides them."""
        settings = self.settings
        described = asdict(trial) | {
            "system": self._describe_vectors(trial.system, trial.seed),
            **({"matcher": MATCHER_FORMAT} if trial.classifier == "fusion" else {}),
            "negatives": settings.negatives,
            "rank": settings.rank and not trial.is_search,
            "workers": (settings.xgboost_engine, settings.xgboost_workers)
            if settings.distributes(trial.classifier)
            else None,
        }
        if trial.classifier == "fusion" or settings.negatives == "look_alike":
            described["tokeniser"] = TOKENISER
        return self.cache.entry("identify/trials", described, TRIAL_LIBRARIES, ".parquet")

    def _describe_vectors(self, system: System, seed: int) -> dict[str, Any]:
        name = system.encoder
        own = set(PairSettings.model_fields) - {"negatives"}
        if name in HIERARCHIES:
            others = tuple(f"{other}_" for other in HIERARCHIES if other != name)
            own |= {field for field in HierarchySettings.model_fields if not field.startswith(others)}
        return {
            "method": _METHOD,
            "cohort": self.cohort.digest,
            "seed": seed,
            "encoder": name,
            "pooling": system.pooling,
            "recipe": self.recipes[name].describe(self.precision) if name in self.recipes else TOKENISER,
            "settings": self.settings.model_dump(mode="json", include=own),
        }
