"""The manual's settings, examples and links are real."""

import re

import pytest
import yaml

from longnote.recipes.demo.settings import DemoSettings
from longnote.tasks.admin.settings import EraseSettings
from longnote.tasks.audit.settings import AuditSettings
from longnote.tasks.embed.settings import EmbedSettings
from longnote.tasks.identify.settings import IdentifySettings
from longnote.tasks.outcome.settings import OutcomeSettings, PredictSettings
from longnote.tasks.pretrain.settings import PretrainSettings
from longnote.tasks.similar.settings import SimilarSettings
from longnote.tasks.ventilation.settings import CohortSettings
from tests.support.cluster import CHECKOUT
from tests.support.files import letter_notes, write_csv

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
COMMANDS = [
    EmbedSettings,
    IdentifySettings,
    CohortSettings,
    DemoSettings,
    AuditSettings,
    SimilarSettings,
    PretrainSettings,
    OutcomeSettings,
    PredictSettings,
    EraseSettings,
]
OTHER_FLAGS = {"config", "help", "runtime-env", "threads", "rounds", "repeats"}


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_flags_configs_and_links_exist(page):
    text = page.read_text()
    known = {name.replace("_", "-") for command in COMMANDS for name in command.model_fields}
    assert set(re.findall(r"(?<![\w-])--(?:no-)?([a-z][a-z-]+)", text)) <= known | OTHER_FLAGS
    declared = OutcomeSettings if page.name in ("outcome.md", "results.md") else IdentifySettings
    for block in blocks(page, "yaml"):
        declared.load(notes="notes.csv", **yaml.safe_load(block))
    targets = [page.parent / link for link in re.findall(r"\]\(([\w./-]+)[#)]", text)]
    targets += [CHECKOUT / path for path in re.findall(r"\b(?:jobs|benchmarks|tests)/[\w/]+\.\w+", text)]
    assert [target for target in targets if not target.exists()] == []


def test_the_python_example_runs(shared_ray, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv("notes.csv", letter_notes(1, 1))
    [example], names = blocks(CHECKOUT / "docs/embed.md", "python"), {}
    exec(example.replace("sentence-transformers/all-MiniLM-L6-v2", tiny_model()), names)
    assert names["vectors"].shape == (1, names["summary"]["patient_width"])
