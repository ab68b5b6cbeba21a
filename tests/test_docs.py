"""The manual's examples run, and its flags, configs, links and paths are real."""

import logging
import re
import shlex
import shutil

import pytest
import yaml

import longnote
from longnote.commands import COMMANDS
from longnote.errors import InputError
from tests.support.cluster import CHECKOUT
from tests.support.examples import follow_examples, needs_ray, standing_in
from tests.support.models import WIDTH

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/*.md"))]
SETTINGS = {command.name: command.settings for command in COMMANDS}
# Of `longnote` itself, Ray, the benchmarks and the fault harness.
OTHER_FLAGS = {"--version", "--runtime-env", "--threads", "--rounds", "--repeats"}
OTHER_FLAGS |= {"--share", "--moved-to", "--together"}  # of benchmarks/audit.py
OTHER_FLAGS |= {"--only"}  # of benchmarks/gpu.py
OTHER_FLAGS |= {"--build-arg"}  # of Docker

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(text, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


def prose(text):
    return re.sub(r"(?s)```.*?```", "", text)


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z\d_-]*", text))


def flags_of(command):
    flags = {"--help", "--config"}
    for name, field in SETTINGS[command].model_fields.items():
        # Arguments and mappings have no flag.
        if name not in SETTINGS[command].arguments and not isinstance(field.default, dict):
            flag = name.replace("_", "-")
            flags |= {f"--{flag}", f"--no-{flag}"} if field.annotation is bool else {f"--{flag}"}
    return flags


def calls_in(text):
    """Each command that a shell block or a code span runs, with its arguments."""
    lines = [
        line for block in blocks(text, "(?:sh|console)") for line in block.replace("\\\n", " ").split("\n")
    ]
    lines += [span.replace("\n", " ") for span in re.findall(r"`([^`]+)`", prose(text))]
    start = r"(?:^|^\$ |bin/|=\S+ )longnote ([a-z]+)|\bpython (jobs/\w+\.py)"
    for line in lines:
        if found := re.search(f"(?:{start})(.*)", line):
            command, job, rest = found.groups()
            command = command or re.search(r'main\(\["(\w+)"', (CHECKOUT / job).read_text())[1]
            yield command, shlex.split(rest, comments=True)


def wrong_calls(text):
    wrong = []
    for command, arguments in calls_in(text):
        if command not in SETTINGS:
            wrong.append(command)
        else:
            used = {word.partition("=")[0] for word in arguments if word.startswith("--")}
            wrong += [f"{command} {flag}" for flag in sorted(used - flags_of(command))]
    return wrong


def check_configs(text, page_name):
    """A block is for the command that is next run with --config, or else for the one that names the page."""
    for found in re.finditer(r"(?s)```yaml\n(.*?)```", text):
        later = [command for command, arguments in calls_in(text[found.end() :]) if "--config" in arguments]
        command = page_name if page_name in SETTINGS else later[0]
        SETTINGS[command].load(**{"notes": "notes.csv"} | yaml.safe_load(found[1]))


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(text, page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(text)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    return broken


def missing_paths(text):
    """A path counts from the checkout or from the package. The examples of new files are not meant to exist."""
    text = re.sub(r"(?m)^# src/.*", "", text)
    paths = re.findall(r"(?<![\w/.-])(?:src|jobs|benchmarks|tests|deploy|docs|\.ci)/[\w/.-]*[\w/]", text)
    paths += re.findall(r"`(\w+/[\w/]+\.pyi?)`", text)
    return [
        path for path in paths if not any((CHECKOUT / top / path).exists() for top in ("", "src/longnote"))
    ]


@every_page
def test_each_command_is_shown_with_its_own_flags(page):
    assert wrong_calls(page.read_text()) == []


@every_page
def test_every_flag_exists(page):
    assert flags_in(page.read_text()) - OTHER_FLAGS.union(*map(flags_of, SETTINGS)) == set()


@every_page
def test_configs_fit_their_command(page):
    check_configs(page.read_text(), page.stem)


@every_page
def test_links_and_paths_exist(page):
    assert broken_links(page.read_text(), page) + missing_paths(page.read_text()) == []


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        ("```sh\nlongnote embed notes.csv --budget 5  # not --labels\n```", "embed --budget"),
        ("```console\n$ longnote audit notes.csv \\\n    --budget 5 --pooling avg\n```", "audit --pooling"),
        ("```sh\nray job submit --runtime-env e.yaml -- python jobs/nightly.py --all\n```", "audit --all"),
        ("Run `RAY_ADDRESS=auto longnote status\n--confirm` first.", "status --confirm"),
        ("```sh\n.venv/bin/longnote embed --no-model\n```", "embed --no-model"),
        ("Run `longnote embedd`.", "embedd"),
    ],
)
def test_a_flag_of_another_command_is_caught(text, wrong):
    assert wrong_calls(text) == [wrong]


def test_a_wrong_config_link_or_path_is_caught():
    with pytest.raises(InputError, match="Unknown setting 'budget'"):
        check_configs("```yaml\nbudget: 5\n```\nRun `longnote embed --config c.yaml`.", "commands")
    links = "[a](embed.md#int8) [b](embed.md#int9) [c](#pooling) [d](#nowhere) [e](gone.md)"
    assert broken_links(links, CHECKOUT / "docs/embed.md") == ["embed.md#int9", "#nowhere", "gone.md"]
    assert missing_paths("`io/store.py`, `io/gone.py` and tests/gone.") == ["tests/gone", "io/gone.py"]


@pytest.fixture(scope="module")
def demo_folder(tiny_model, tmp_path_factory):
    """What `longnote demo` writes. From here on, a tiny model stands in for any model of the hub."""
    folder = tmp_path_factory.mktemp("manual") / "longnote-demo"
    with standing_in(tiny_model()):
        longnote.demo(out=folder, pretrain=False)
        for name in ("jobs", "benchmarks"):
            (folder / name).symlink_to(CHECKOUT / name)
        shutil.copytree(folder, folder.with_name("untouched"), symlinks=True)
        yield folder


@pytest.fixture
def follow(demo_folder, monkeypatch, caplog, request):
    """Follow a page's examples in the demo's folder, which is then put back as it was."""
    caplog.set_level(logging.WARNING, "longnote")  # so that it is restored after an example changes it

    def follow_page(text):
        if needs_ray(text):
            request.getfixturevalue("shared_ray")  # first, as its workers would keep the working folder
        monkeypatch.chdir(demo_folder)
        return follow_examples(text)

    yield follow_page
    monkeypatch.undo()
    shutil.rmtree(demo_folder)
    shutil.copytree(demo_folder.with_name("untouched"), demo_folder, symlinks=True)


def _marked(page):
    return pytest.param(
        page, id=page.name, marks=[pytest.mark.cluster] if needs_ray(page.read_text()) else []
    )


@pytest.mark.parametrize("page", [_marked(page) for page in PAGES if page.name != "tutorial.md"])
def test_the_examples_run(follow, page):
    follow(page.read_text())


def test_the_tutorial_gives_what_it_says(follow):
    names = follow((CHECKOUT / "docs/tutorial.md").read_text())
    assert names["vectors"].shape == (80, WIDTH)
    assert names["summary"]["notes_encoded"] == 0
    assert names["scores"].iloc[0][["patient_id", "suggested_patient_id"]].tolist() == ["2", "1"]


@pytest.mark.parametrize(
    "command",
    [
        "longnote ingest gone.csv --out other",
        "longnote embed /data/notes.csv --window many",
        "ray job submit -- python jobs/embed.py notes.csv --budget 5",
        "ssh you@server longnote serve --port none",
    ],
)
def test_an_example_that_fails_or_does_not_parse_is_caught(follow, command):
    with pytest.raises(AssertionError, match="exited with 2"):
        follow(f"```sh\n{command}\n```")
