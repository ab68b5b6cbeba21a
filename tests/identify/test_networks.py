import tempfile
from copy import deepcopy

import numpy as np
import pyarrow as pa
import pytest
import torch

from longnote.encoders.catalog import ENCODERS
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.notes import NoteEncoder
from longnote.encoders.pooling import segment_views
from longnote.encoders.recipe import Recipe
from longnote.encoders.segments import Segmenter
from longnote.encoders.settings import EncodingSettings
from longnote.io.storage import Location
from longnote.schema import vector_column
from longnote.tasks.identify.networks.hierarchy import Hierarchy
from longnote.tasks.identify.networks.objective import Matching
from longnote.tasks.identify.networks.sentences import FrozenBackbone, LiveSentences
from longnote.tasks.identify.settings import HierarchySettings
from longnote.training.loop import Hooks, train
from longnote.training.sequences import StoredSegments
from tests.support.models import WIDTH
from tests.support.studies import themed_notes

ROWS = themed_notes(60)
TEXTS = [row["text"] for row in ROWS]
CHARTS = [np.array([i for i, row in enumerate(ROWS) if int(row["patient_id"]) == p]) for p in range(60)]
SCRATCH = Location.parse(tempfile.gettempdir())
SETTINGS = HierarchySettings(han_width=12, batch_size=16, learning_rate=3e-3, epochs=3, patience=9)
VARIANTS = [("han", "att")] + [
    (name, pooling) for name in ("han", "htn") for pooling in ("avg", "max", "mean_max")
]


@pytest.fixture(scope="module")
def recipe(tiny_model):
    return Recipe.of(ENCODERS["bert_te_sliding"], Checkpoint.resolve(tiny_model()), EncodingSettings())


@pytest.fixture(scope="module")
def sentences(recipe):
    table = NoteEncoder(recipe)(TEXTS).sequences()

    def make(pooling, source="stored", most=34):
        if source == "stored" and pooling != "att":
            return StoredSegments([table[:7], table[7:]], segment_views("tokens", pooling), most, SCRATCH)
        model, segmenter = recipe.checkpoint.load_model(), Segmenter(recipe)
        backbone = model if source == "trained" else FrozenBackbone(model, segmenter.tokenizer)
        return LiveSentences(TEXTS, segmenter, backbone, pooling, most)

    return make


def build(sentences, name, pooling, source="stored", settings=SETTINGS):
    torch.manual_seed(0)
    return Hierarchy(name, pooling, sentences(pooling, source), WIDTH, settings)


def fit(model, settings=SETTINGS, **hooks):
    optimiser = torch.optim.AdamW(model.parameter_groups(1e-3), settings.learning_rate)
    return train(
        model, optimiser, Matching(CHARTS[:44], CHARTS[44:], settings.batch_size), settings, 0, Hooks(**hooks)
    )


@pytest.mark.parametrize("source", ["frozen", "trained"])
def test_sentences_encoded_on_the_way_equal_the_stored_ones(sentences, source):
    notes = np.array([9, 2, 30, 5])
    stored, live = (sentences("mean_max", kind, most=2)(notes) for kind in ("stored", source))
    assert [len(note) for note in stored] == [min(2, TEXTS[note].count("\n\n") + 1) for note in notes]
    torch.testing.assert_close(live, stored, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("name", "pooling"), VARIANTS)
def test_padding_changes_no_vector_and_the_order_of_notes_does(sentences, name, pooling):
    model = build(sentences, name, pooling).eval()
    with torch.no_grad():
        alone = torch.cat([model([chart]) for chart in CHARTS[:12]])
        torch.testing.assert_close(model(CHARTS[:12]), alone, atol=1e-5, rtol=0)
        assert not torch.allclose(model([CHARTS[3][::-1]]), alone[3], atol=1e-4)


def test_a_long_history_keeps_its_last_notes(sentences):
    model = build(sentences, "htn", "avg", settings=HierarchySettings(chart_notes=2)).eval()
    torch.testing.assert_close(model([CHARTS[3]]), model([CHARTS[3][-2:]]))


@pytest.mark.parametrize(("name", "pooling"), [("han", "att"), ("han", "mean_max"), ("htn", "avg")])
def test_training_learns_to_match_patients_it_did_not_see(name, pooling):
    """A patient shows in four faint dimensions of a sentence, and the rest is loud noise."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(0, 2, (400, 3, 2, WIDTH)).astype(np.float32)  # patients, notes, sentences
    vectors[..., :4] = rng.normal(size=(400, 1, 1, 4))
    notes = pa.LargeListArray.from_arrays(np.arange(0, 2401, 2), vector_column(vectors.reshape(-1, WIDTH)))
    charts = list(np.arange(1200).reshape(400, 3))
    torch.manual_seed(0)
    model = Hierarchy(
        name, pooling, StoredSegments([pa.table({"v": notes})], ["v"], 2, SCRATCH), WIDTH, SETTINGS
    )
    optimiser, settings = torch.optim.AdamW(model.parameters(), 1e-2), HierarchySettings(epochs=4)
    curve = train(model, optimiser, Matching(charts[:360], charts[360:], 32), settings, 0, Hooks())
    assert min(curve) < 0.5 * curve[0]


@pytest.mark.parametrize("source", ["frozen", "trained"])
def test_the_backbone_learns_only_when_asked(sentences, source):
    model, notes = build(sentences, "han", "avg", source), np.arange(3)
    seen = [model.eval().sentences(notes)[0]]
    fit(
        model,
        SETTINGS.model_copy(update={"epochs": 1}),
        after_epoch=lambda _: seen.append(model.sentences(notes)[0]),
    )
    assert torch.allclose(*seen, atol=1e-4) == (source == "frozen")


def test_a_resumed_run_equals_an_undisturbed_one(sentences):
    states, undisturbed, resumed = [], build(sentences, "htn", "max"), build(sentences, "htn", "max")
    curve = fit(undisturbed, after_epoch=lambda state: states.append(deepcopy(state)))
    assert fit(resumed, resume_from=states[0]) == curve
    torch.testing.assert_close(resumed.state_dict(), undisturbed.state_dict())


def test_training_stops_when_patience_runs_out_and_keeps_the_best_epoch():
    class Scripted:
        held_out = iter([5.0, 3.0, 4.0, 2.0, 2.5, 2.0, 1.0])

        def losses(self, model, rng):
            yield -model.bias.sum()

        def held_out_loss(self, model):
            return next(self.held_out)

    model = torch.nn.Linear(1, 1)
    torch.nn.init.zeros_(model.bias)
    curve = train(
        model, torch.optim.SGD(model.parameters(), 1), Scripted(), HierarchySettings(patience=2), 0, Hooks()
    )
    assert curve == [5, 3, 4, 2, 2.5, 2]
    assert model.bias.item() == pytest.approx(3, abs=1e-4)
