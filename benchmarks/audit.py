"""Measure the audit on notes whose filing is known to be right, by moving some of them.

    python benchmarks/audit.py draws notes.parquet --out scratch
    python benchmarks/audit.py ablation notes.parquet --out scratch
    python benchmarks/audit.py duplicates notes.parquet --out scratch
    python benchmarks/audit.py given misfiled.parquet misfiled_truth.csv --out scratch

`given` runs the command. The others call the same matcher in this process, to read the notes only once.
Each audits all patients together, and reports apart the half on which the settings was tuned.
"""

import hashlib
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import average_precision_score

import longnote
from longnote.matcher.evidence import FEATURES, LEXICAL
from longnote.matcher.model import MatcherModel
from longnote.matcher.note_table import NoteTable
from longnote.matcher.notes import Notes
from longnote.matcher.score_table import suspicion
from longnote.matcher.scoring import NoteScores, score_notes
from longnote.matcher.settings import ENGLISH_MODEL, MatcherParameters
from longnote.tasks.audit.estimates import Estimator
from longnote.tasks.audit.settings import AuditSettings
from longnote.tasks.similar.duplicates import duplicate_charts

MOVED, REVIEWED = 0.01, 0.02
DEFAULTS = AuditSettings()


def tuning_half(patients):
    ordered = sorted(set(patients), key=lambda name: hashlib.sha256(name.encode()).hexdigest())
    return set(ordered[: len(ordered) // 2])


def halves(true_patients):
    is_tuning = true_patients.isin(tuning_half(true_patients)).to_numpy()
    return {"held out": ~is_tuning, "tuning": is_tuning, "all": np.ones_like(is_tuning)}


def read(path, options):
    out = Path(options["out"])
    longnote.embed(path, **options, encoder="bert_te", overflow="slide", pooling="avg")
    vectors = pd.read_parquet(out / "embed/notes", columns=["note_id", "vector"])
    table = pd.read_parquet(out / "corpus/notes").merge(vectors).sort_values("note_id", ignore_index=True)
    return table, Notes.read(table["text"].tolist(), np.stack(table["vector"]))


def audit(table, notes, filed):
    note_table = NoteTable.of_table(table.assign(patient_id=filed))
    matcher, extractor, known = MatcherModel.fit(note_table.filing(notes), MatcherParameters())
    return note_table, matcher, score_notes(extractor, matcher.fusions, np.arange(len(table)), known=known)


def figures(true, filed, score, suggested, estimate):
    """By half. A note that could not be checked counts as the least suspect."""
    is_moved, score = (true != filed).to_numpy(), np.nan_to_num(score, nan=-1)
    is_reviewed = score >= np.sort(score)[-round(REVIEWED * len(score))]
    is_alert = score >= DEFAULTS.threshold
    return [
        {
            "patients": half,
            "average precision": average_precision_score(is_moved[rows], score[rows]),
            "in the top 2%": is_reviewed[rows & is_moved].mean(),
            "estimated": estimate["top"],
            "true patient first": (true == suggested)[rows & is_moved].mean(),
            "alerts: recall": is_alert[rows & is_moved].mean(),
            "alerts: estimated": estimate["alerts"],
            "alerts: precision": is_moved[rows & is_alert].mean(),
            "alerts: mean suspicion": score[rows & is_alert].mean(),
        }
        for half, rows in halves(true).items()
    ]


def look_alikes(table):
    """For each patient, the other whose whole chart is nearest by TF-IDF."""
    charts = table.groupby("patient_id")["text"].agg(" ".join)
    vectors = TfidfVectorizer(sublinear_tf=True).fit_transform(charts)
    similarity = (vectors @ vectors.T).toarray() - 2 * np.eye(len(charts))
    return pd.Series(charts.index[similarity.argmax(axis=1)], charts.index)


def draws(path, seeds, **options):
    table, notes = read(path, options)
    true, twins, rows = table["patient_id"], look_alikes(table), []
    for kind in ("random", "look-alike"):
        for seed in range(seeds):
            rng, filed = np.random.default_rng(seed), true.copy()
            for note in rng.choice(len(table), round(MOVED * len(table)), replace=False):
                others = twins.index.drop(true[note])
                filed[note] = rng.choice(others) if kind == "random" else twins[true[note]]
            note_table, matcher, scored = audit(table, notes, filed)
            score = suspicion(scored.log_ratio, DEFAULTS.misfile_rate)
            estimate = {
                "top": Estimator(np.sort(scored.log_ratio[~np.isnan(score)])[::-1], matcher.swaps, MOVED).at(
                    round(REVIEWED * len(table))
                )["recall"],
                "alerts": np.mean(suspicion(matcher.swaps, DEFAULTS.misfile_rate) >= DEFAULTS.threshold),
            }
            found = figures(true, filed, score, note_table.patients_at(scored.charts[:, 1]), estimate)
            rows += [{"moved to": kind} | row for row in found]
        by_half = pd.DataFrame(rows).groupby(["moved to", "patients"], sort=False)
        print(by_half.agg(lambda values: f"{values.mean():.3f} ± {values.std():.3f}").loc[kind].to_string())


def given(path, truth, seeds, **options):
    summary = longnote.audit(path, **options)
    scores = pd.read_parquet(Path(options["out"], "audit/scores.parquet"))
    moved = pd.read_csv(truth, dtype=str).set_index("note_id")["true_patient_id"]
    true = scores["note_id"].map(moved).fillna(scores["patient_id"])
    nearest = min(summary["estimates"], key=lambda row: abs(row["budget"] - REVIEWED * len(scores)))
    estimate = {"top": nearest["recall"], "alerts": summary["estimate"]["recall"]}
    found = figures(true, scores["patient_id"], scores["suspicion"], scores["suggested_patient_id"], estimate)
    print(pd.DataFrame(found).round(3).to_string(index=False))


def each_moved_in_turn(matcher, found, true):
    """The figures expected at 1% misfiled, from moving every note alone. They vary less than a draw's."""
    row = {}
    for half in ("held out", "tuning"):
        part = found[halves(true)[half][found.notes] & found.has_support[:, 0]]
        scored = NoteScores.of(part, matcher.fusions)
        swaps = [
            fusion.log_ratio_if_swapped(part[part.folds == fold])
            for fold, fusion in enumerate(matcher.fusions)
        ]
        swaps, filed = np.concatenate(swaps), scored.log_ratio
        score, is_moved = np.append(filed, swaps), np.arange(len(filed) + len(swaps)) >= len(filed)
        weight = np.where(is_moved, MOVED / len(swaps), (1 - MOVED) / len(filed))
        cut = np.quantile(score, 1 - REVIEWED, weights=weight, method="inverted_cdf")
        row |= {
            (half, "AP"): average_precision_score(is_moved, score, sample_weight=weight),
            (half, "top 2%"): np.mean(swaps >= cut),
            (half, "first"): np.mean(part.own_was_found & (scored.scores[:, 0] > scored.scores[:, 1])),
            (half, "alerts in 1,000"): 1000
            * np.mean(suspicion(filed, DEFAULTS.misfile_rate) >= DEFAULTS.threshold),
        }
    return row


def ablation(path, seeds, **options):
    table, notes = read(path, options)
    note_table, true = NoteTable.of_table(table), table["patient_id"]
    matcher, _, found = MatcherModel.fit(note_table.filing(notes), MatcherParameters())
    rows = {"everything": each_moved_in_turn(matcher, found, true)}
    for names in [*([name] for name in dict.fromkeys(FEATURES)), list(LEXICAL)]:
        fewer = replace(found, features=found.features * ~np.isin(FEATURES, names))
        refitted = matcher.with_fusion(fewer, len(note_table.patient_ids))
        rows[f"without {', '.join(names)}"] = each_moved_in_turn(refitted, fewer, true)
    for name, (changed, settings) in {
        "without the encoder": (replace(notes, vectors=notes.vectors[:, :0]), MatcherParameters()),
        "without topics": (notes, MatcherParameters(topics=0)),
        "without the learned metric": (notes, MatcherParameters(shrinkage=1, emphasis=0)),
        "approximate search": (notes, MatcherParameters(search="approximate")),
    }.items():
        matcher, _, found = MatcherModel.fit(note_table.filing(changed), settings)
        rows[name] = each_moved_in_turn(matcher, found, true)
    print(pd.DataFrame(rows).T.round(3).to_string())


def duplicates(path, seeds, **options):
    """Give half of the notes of 5% of the patients a second id."""
    table, notes = read(path, options)
    true, rows = table["patient_id"], []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        split = set(rng.choice(true.unique(), true.nunique() // 20, replace=False))
        is_second = true.isin(split) & (
            true.sample(frac=1, random_state=seed).groupby(true).cumcount() % 2 == 1
        )
        note_table, matcher, scored = audit(table, notes, true.mask(is_second, true + "+"))
        pairs = duplicate_charts(note_table, scored, matcher)
        patient = pairs["patient_id"].str.rstrip("+")
        is_right = patient == pairs["other_patient_id"].str.rstrip("+")
        for half, members in {"held out": set(true) - tuning_half(true), "tuning": tuning_half(true)}.items():
            listed = is_right[patient.isin(members)]
            rows.append(
                {"patients": half, "recall": listed.sum() / len(split & members), "precision": listed.mean()}
            )
    print(pd.DataFrame(rows).groupby("patients").mean().round(3).to_string())


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (draws, given, ablation, duplicates)}
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("measure", choices=measures)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--out", required=True)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--model", default=ENGLISH_MODEL)
    for flag in ("--store", "--language", "--unit", "--cpus"):
        parser.add_argument(flag)
    arguments = vars(parser.parse_args())
    measures[arguments.pop("measure")](*arguments.pop("files"), **arguments)
