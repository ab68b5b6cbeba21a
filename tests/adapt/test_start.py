"""Where fine-tuning starts: the corpus's own words and topics in a published model."""

from dataclasses import replace

import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from longnote.encoders.models.native import Dense
from longnote.tasks.adapt.contrastive.start import can_start_from_topics, start_from_topics
from longnote.tasks.adapt.contrastive.vocabulary import add_words
from longnote.tasks.adapt.evaluation import OwnChart
from longnote.tasks.adapt.sample import Sample
from tests.support.charts import note_of
from tests.support.models import WIDTH, recipe_for


def charts_of(patients):
    return [[note_of(patient, number, own_words=0) for number in range(3)] for patient in patients]


def loaded(folder):
    return AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)


def test_only_words_that_patients_share_are_added_each_as_the_sum_of_its_pieces(tiny_model, tmp_path):
    model, tokenizer = loaded(tiny_model())
    before = model.get_input_embeddings().weight.detach().clone()
    pieces = tokenizer.convert_tokens_to_ids(tokenizer.tokenize("gout"))
    charts = [["Gout, a rash", "rash rash"], ["old GOUT."], ["gout"]]
    assert add_words(model, tokenizer.backend_tokenizer, charts, least_patients=2) == 1
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)

    model, tokenizer = loaded(tmp_path)
    assert tokenizer.tokenize("Gout gouty rash") == ["gout", "gout", "##y", "r", "##a", "##s", "##h"]
    table = model.get_input_embeddings().weight.detach()
    assert torch.equal(table[:-1], before)
    row = table[tokenizer.convert_tokens_to_ids("gout")]
    assert torch.cosine_similarity(row, before[pieces].sum(dim=0), dim=0) == pytest.approx(1)


@pytest.mark.parametrize(("family", "takes_words"), [("bert", True), ("camembert", False)])
def test_the_start_alone_tells_new_patients_apart(tiny_model, tmp_path, family, takes_words):
    model, tokenizer = loaded(tiny_model(family))
    added = start_from_topics(model, tokenizer, Sample.of(charts_of(range(120))), least_patients=5, seed=0)
    assert (added > 200) == takes_words  # the common words, and those of each disease
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    question = OwnChart.of(charts_of(range(120, 132)))
    before, after = (question.ranks_by_model(str(folder)).mean() for folder in (tiny_model(family), tmp_path))
    assert after < (0.5 if takes_words else 1) * before


def test_it_needs_a_bert_whose_vector_is_its_mean_and_a_patient_for_each_dimension(tiny_model):
    recipe = recipe_for(tiny_model(), "native")
    sample = Sample.of(charts_of(range(WIDTH)))
    assert can_start_from_topics(recipe, sample)
    assert not can_start_from_topics(recipe, Sample.of(charts_of(range(WIDTH - 1))))
    assert not can_start_from_topics(recipe_for(tiny_model("modernbert"), "native"), sample)
    for change in ({"poolings": ("cls",)}, {"steps": (None, Dense("weights", "Identity", ""), None)}):
        assert not can_start_from_topics(replace(recipe, native=replace(recipe.native, **change)), sample)
