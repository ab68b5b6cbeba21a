"""Where trials run, and that it makes no difference to what they give."""

import random
import warnings
from threading import Timer
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import longnote
from longnote.engine import sweep
from longnote.engine.on_demand import Runtime, has_cluster
from longnote.io.storage import Location
from tests.support.outcomes import cohort
from tests.support.studies import themed_notes
from tests.support.without_ray import RayStarted, without_ray

COHORT = cohort(200)
THEMED = pd.DataFrame(themed_notes(60))


def identify(out, **options):
    grid = {"encoder": "tfidf", "pooling": "avg", "features": "interaction", "seeds": 1}
    return longnote.identify(THEMED, out=out, **grid | options)


def outcome(out, **options):
    notes = COHORT[["patient_id", "text"]]
    return longnote.outcome(notes, labels=COHORT[["patient_id", "worse"]], out=out, **options)


def test_tune_gives_the_results_that_this_process_gives(shared_ray, tiny_model, tmp_path):
    def run_studies(out):
        search = {"lr": {"C": [1e-3, 1e3]}, "xgboost": {"max_depth": -1}}
        identified = identify(out / "identify", classifier=["lr", "rf", "xgboost"], search=search)
        predicted = outcome(out / "outcome", method=["stack", "tfidf"], model=tiny_model(), folds=2, seeds=1)
        assert (identified["trials_failed"], predicted["trials_failed"]) == (1, 0)

    with without_ray():
        run_studies(tmp_path / "here")
    with patch.object(sweep, "run_in_process", side_effect=AssertionError("These belong on Tune.")):
        run_studies(tmp_path / "tune")

    for name in ("identify/identify/predictions.parquet", "outcome/outcome/predictions.parquet"):
        here, tune = (pd.read_parquet(tmp_path / place / name) for place in ("here", "tune"))
        pd.testing.assert_frame_equal(here, tune, atol=1e-6)
    here, tune = (
        pd.read_csv(tmp_path / place / "identify/identify/failures.csv") for place in ("here", "tune")
    )
    pd.testing.assert_frame_equal(here, tune)
    with without_ray():  # the cache is one too
        assert outcome(tmp_path / "tune/outcome", method="tfidf", folds=2, seeds=1)["trials_run"] == 0


def test_a_study_of_200_short_notes_finishes_without_starting_ray(tmp_path):
    with without_ray():
        summary = outcome(tmp_path, method="tfidf")
    assert (summary["notes"], summary["trials_run"], summary["trials_failed"]) == (200, 6, 0)
    assert len(pd.read_parquet(tmp_path / "outcome/predictions.parquet")) == 200


def test_a_search_resumes_and_its_dry_run_counts_what_is_left(tmp_path):
    def search(values, **options):
        return identify(tmp_path, classifier="lr", search={"lr": {"C": values}}, **options)

    with without_ray():
        assert search([1, 10], dry_run=True)["trials_left"] == 3  # both candidates, and the winner's test
        assert search([1, 10])["trials_run"] == 3
        assert search([1, 10], dry_run=True)["trials_left"] == 0
        assert search([1, 10, 100], dry_run=True)["trials_left"] == 2
        for file in tmp_path.glob("cache/identify/trials/*.parquet"):
            if "test" in set(pd.read_parquet(file)["split"]):
                file.unlink()
        assert search([1, 10], dry_run=True)["trials_left"] == 1
        summary = search([1, 10])
    assert (summary["trials"], summary["trials_run"], summary["trials_failed"]) == (3, 1, 0)


def test_ray_starts_for_networks_for_much_work_and_after_a_kill(tmp_path, monkeypatch):
    with without_ray():
        with pytest.raises(RayStarted):
            outcome(tmp_path / "killed", method="lstm")
        with pytest.raises(RayStarted):  # the last run ended without a word, as if a trial had crashed it
            outcome(tmp_path / "killed", method="tfidf")
        with pytest.raises(RayStarted):
            identify(tmp_path / "many", classifier=["lr", "rf", "dt"], seeds=34)
        monkeypatch.setattr(sweep, "_MOST_TEXT_BYTES_HERE", 1000)
        with pytest.raises(RayStarted):
            identify(tmp_path / "large", classifier="lr")


def test_a_named_cluster_is_joined_however_small_the_study(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")  # refused for its form, before any contact
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    with (
        patch("longnote.engine.on_demand.has_cluster", has_cluster),
        pytest.raises(longnote.InputError, match="takes submitted jobs"),
    ):
        identify(tmp_path, classifier="cosine")


def test_trials_in_this_process_leave_its_threads_and_seeds_and_quote_no_note(tmp_path, recwarn):
    def draws():
        return random.random(), np.random.random(), torch.rand(1).item()

    def seed(number):
        random.seed(number)
        np.random.seed(number)
        torch.manual_seed(number)

    def threads():
        return {pool["num_threads"] for pool in threadpool_info()}

    seen = []

    def work(text):
        seen.append((threads(), torch.is_grad_enabled()))
        seed(2)
        warnings.warn(text, stacklevel=1)
        raise ValueError(text)

    seed(1)
    expected = draws()
    seed(1)
    with threadpool_limits(2), torch.no_grad():
        before = threads()
        failures = sweep.attempt_trials(
            Runtime(), work, ["confided"], [{"CPU": 1}], None, Location.parse(tmp_path)
        )
        assert (threads(), draws()) == (before, expected)
    assert seen == [({1}, True)]
    assert "ValueError" in failures["confided"]
    assert "confided" not in failures["confided"] + str([warning.message for warning in recwarn])


def test_a_result_that_shared_storage_shows_late_is_no_failure(tmp_path):
    file = Location.parse(tmp_path) / "result.parquet"
    late = Timer(0.2, file.write_table, [pa.table({"score": [1]})])
    trials = sweep.Sweep(lambda trial: file, file.parent)
    trials.run(lambda trial: late.start(), ["trial"], [{"CPU": 1}], None)
    assert (trials.failures, list(trials.results(["trial"]))) == ({}, ["trial"])
