"""Measure the audit on notes whose filing is known to be right, by moving some of them.

    python benchmarks/audit.py draws notes.parquet --out scratch [--moved-to look-alike] [--together 2]
    python benchmarks/audit.py given misfiled.parquet misfiled_truth.csv --out scratch
    python benchmarks/audit.py registration notes.parquet patients.csv --out scratch
    python benchmarks/audit.py ablation notes.parquet --out scratch
    python benchmarks/audit.py duplicates notes.parquet --out scratch

Each audits all patients together, and reports apart the half of them on which nothing was tuned.
"""

import hashlib
import shutil
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import average_precision_score, roc_auc_score

import longnote
from longnote.corpus.parts import Corpus
from longnote.io.storage import Location
from longnote.matcher.evidence.extraction import RANDOM, SIMILAR
from longnote.matcher.evidence.features import FEATURES
from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.inputs.notes import Notes
from longnote.matcher.model import MatcherModel
from longnote.matcher.scoring.note_scores import NoteScores
from longnote.matcher.settings import MatcherParameters, MatcherSettings

REVIEWED = 0.02


def tuning_half(patients):
    ordered = sorted(set(patients), key=lambda name: hashlib.sha256(name.encode()).hexdigest())
    return set(ordered[: len(ordered) // 2])


def halves(true_patients):
    is_tuning = true_patients.isin(tuning_half(true_patients)).to_numpy()
    return {"held out": ~is_tuning, "tuning": is_tuning, "all": np.ones_like(is_tuning)}


def look_alikes(table):
    """For each patient, the other whose whole chart is nearest by TF-IDF."""
    charts = table.groupby("patient_id")["text"].agg(" ".join)
    vectors = TfidfVectorizer(sublinear_tf=True).fit_transform(charts)
    similarity = (vectors @ vectors.T).toarray() - 2 * np.eye(len(charts))
    return pd.Series(charts.index[similarity.argmax(axis=1)], charts.index)


def move(table, rng, share, destinations, together=1):
    """Each note's patient after a draw. A chart loses notes once, and always keeps one."""
    true, filed = table["patient_id"], table["patient_id"].copy()
    charts = true.groupby(true).indices
    order = [note for note in rng.permutation(len(table)) if len(charts[true[note]]) > together]
    for note in true[order].drop_duplicates().index[: round(share * len(table) / together)]:
        others = rng.permutation(np.setdiff1d(charts[true[note]], note))[: together - 1]
        filed[[note, *others]] = rng.choice(np.setdiff1d(destinations(note), true[note]))
    return filed


def baseline(table):
    """TF-IDF: the nearest note in any other chart, less the nearest in the note's own."""
    vectors = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), dtype=np.float32).fit_transform(
        table["text"]
    )
    similarity, chart = (vectors @ vectors.T).toarray(), pd.factorize(table["patient_id"])[0]
    np.fill_diagonal(similarity, -9)
    own = np.where(chart[:, None] == chart, similarity, -9).max(axis=1)
    similarity[chart[:, None] == chart] = -9
    score = np.where(own > -9, similarity.max(axis=1) - own, np.nan)
    return pd.DataFrame(
        {
            "suspicion": score,
            "suggested_patient_id": table["patient_id"].to_numpy()[similarity.argmax(axis=1)],
        }
    )


def audited(table, options):
    """Run the command afresh. Returns its scores in the table's order, with `is_listed`, and its estimate."""
    out = Path(options["out"], "run")
    shutil.rmtree(out, ignore_errors=True)
    summary = longnote.audit(
        table, **options | {"out": out, "store": options["store"] or out.parent / "store"}
    )
    scores = (
        pd.read_parquet(out / "audit/scores.parquet").set_index("note_id").loc[table["note_id"]].reset_index()
    )
    listed = pd.read_csv(out / "audit/review.csv", dtype=str)["note_id"]
    return scores.assign(is_listed=scores["note_id"].isin(listed)), summary["estimate"]


def figures(true, table, options):
    """By method and half. A note that could not be checked counts as the least suspect."""
    is_moved, (ours, estimate) = (true != table["patient_id"]).to_numpy(), audited(table, options)
    for method, scores in {"audit": ours, "TF-IDF": baseline(table)}.items():
        score = scores["suspicion"].fillna(-9).to_numpy()
        is_reviewed = score >= np.sort(score)[-round(REVIEWED * len(score))]
        for half, rows in halves(true).items():
            row = {
                "AUC": roc_auc_score(is_moved[rows], score[rows]),
                "average precision": average_precision_score(is_moved[rows], score[rows]),
                "in the top 2%": is_reviewed[rows & is_moved].mean(),
                "true patient first": (true == scores["suggested_patient_id"])[rows & is_moved].mean(),
            }
            if method == "audit":
                row["listed"] = scores["is_listed"][rows & is_moved].mean()
                row["estimated, random"], row["estimated, similar"] = (
                    estimate["recall_random"],
                    estimate["recall_similar"],
                )
                row["false alerts in 1,000"] = 1000 * scores["is_listed"][rows & ~is_moved].mean()
            yield {"method": method, "patients": half} | row


def draws(path, seeds, share, moved_to, together, **options):
    table, rows = pd.read_parquet(path), []
    true, peers = table["patient_id"], options["peer_column"]
    twins = look_alikes(table) if moved_to == "look-alike" else None

    def destinations(note):
        if twins is not None:
            return [twins[true[note]]]
        return (
            true[table[peers] == table[peers][note]].to_numpy(str) if peers else true.unique().to_numpy(str)
        )

    for seed in range(seeds):
        filed = move(table, np.random.default_rng(seed), share, destinations, together)
        rows += figures(true, table.assign(patient_id=filed), options)
    by_half = pd.DataFrame(rows).groupby(["method", "patients"], sort=False)
    print(by_half.agg(lambda values: f"{values.mean():.3f} ± {values.std():.3f}").to_string())


def given(path, truth, seeds, share, moved_to, together, **options):
    table, moved = (
        pd.read_parquet(path),
        pd.read_csv(truth, dtype=str).set_index("note_id")["true_patient_id"],
    )
    true = table["note_id"].map(moved).fillna(table["patient_id"])
    print(pd.DataFrame(figures(true, table, options)).round(3).to_string(index=False))


def registration(path, patients, seeds, share, moved_to, together, **options):
    """Move single notes and pairs, and make some patients' only note another's. It tests the name check."""
    table, rows = pd.read_parquet(path), []
    for seed in range(seeds):
        rng, true = np.random.default_rng(seed), table["patient_id"]
        chosen = rng.permutation(true.unique().to_numpy(str))
        (new, sources), others = chosen[:40].reshape(2, -1), chosen[40:]
        drawn = table[~true.isin(new)].assign(true=true, kind="right")
        charts = drawn.groupby("true").groups
        plan = [("first", 1, *pair) for pair in zip(sources, new, strict=True)]
        plan += [
            (*kind, others[i], others[-1 - i]) for i, kind in enumerate([("single", 1), ("paired", 2)] * 20)
        ]
        for kind, count, source, wrong in plan:
            drawn.loc[rng.choice(charts[source], count, replace=False), ["patient_id", "kind"]] = wrong, kind
        drawn = drawn.reset_index(drop=True)
        scores = audited(drawn[table.columns], options | {"patients": patients})[0]
        is_found = scores["is_listed"] & (scores["suggested_patient_id"] == drawn["true"])
        rows.append(drawn[["kind"]].assign(listed=scores["is_listed"], with_the_right_patient=is_found))
    print(pd.concat(rows).groupby("kind").agg(["sum", "size"]).to_string())


def ablation(path, seeds, share, moved_to, together, peer_column, **options):
    """Fit again without each kind of evidence. Every note is moved in turn, which varies less than a draw."""
    peers = [peer_column] if peer_column else []
    matcher = longnote.Matcher.from_settings(
        MatcherSettings.load(language=options["language"], model=options["model"])
    )
    options |= {"model": matcher.recipe.checkpoint.name, "keep_column": peers}
    longnote.embed(path, replace=True, **options, encoder="bert_te", overflow="slide", pooling="avg")
    corpus = Corpus(Location.parse(options["out"]) / "corpus")
    note_table, vectors = NoteTable.of(corpus, peers), longnote.read_vectors(options["out"], level="notes")[1]
    block = note_table.block(np.arange(len(vectors)))
    model, _, found = MatcherModel.fit(
        block.filing(Notes.read(block.texts(corpus), vectors)), MatcherParameters()
    )
    is_held_out, rows = halves(note_table.notes["patient_id"])["held out"][found.notes], {}
    kinds = [name.partition("/")[0] for name in FEATURES]
    for name in ["nothing", *dict.fromkeys(kinds)]:
        fewer = replace(found, features=found.features * (np.array(kinds) != name))
        scorers = model.with_scorers(fewer, len(note_table.patient_ids)).scorers
        part = fewer[is_held_out & fewer.has_support[:, 0]]
        scored = NoteScores.of(part, scorers)
        swaps = [
            scorer.if_swapped(part[part.folds == i], SIMILAR if peers else RANDOM)
            for i, scorer in enumerate(scorers)
        ]
        score = np.append(scored.log_ratio, np.vstack(swaps)[:, 0])
        is_moved = np.arange(len(score)) >= len(scored.notes)
        weight = np.where(is_moved, share / is_moved.sum(), (1 - share) / len(scored.notes))
        rows[f"without {name}"] = {
            "average precision": average_precision_score(is_moved, score, sample_weight=weight),
            "true patient first": np.mean(part.own_was_found & (scored.scores[:, 0] > scored.scores[:, 1])),
        }
    print(pd.DataFrame(rows).T.round(3).to_string())


def duplicates(path, seeds, share, moved_to, together, peer_column, **options):
    """Give half of the notes of 5% of the patients a second id."""
    table, rows = pd.read_parquet(path), []
    true = table["patient_id"]
    for seed in range(seeds):
        split = set(np.random.default_rng(seed).choice(true.unique(), true.nunique() // 20, replace=False))
        is_second = true.isin(split) & (
            true.sample(frac=1, random_state=seed).groupby(true).cumcount() % 2 == 1
        )
        longnote.similar(
            table.assign(patient_id=true.mask(is_second, true + "+")), replace=True, all=True, **options
        )
        pairs = pd.read_csv(Path(options["out"], "similar/duplicates.csv"), dtype=str)
        is_right = pairs["patient_id"].str.rstrip("+") == pairs["other_patient_id"].str.rstrip("+")
        rows.append({"recall": is_right.sum() / len(split), "precision": is_right.mean()})
    print(pd.DataFrame(rows).mean().round(3).to_string())


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (draws, given, registration, ablation, duplicates)}
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("measure", choices=measures)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--out", required=True)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--share", type=float, default=0.02, help="of the notes that are moved")
    parser.add_argument(
        "--moved-to", choices=["any", "look-alike"], default="any", help="any: among peers, if given"
    )
    parser.add_argument("--together", type=int, default=1, help="notes of one chart that move together")
    for flag in ("--model", "--store", "--language", "--precision", "--peer-column", "--cpus"):
        parser.add_argument(flag)
    arguments = vars(parser.parse_args())
    measures[arguments.pop("measure")](*arguments.pop("files"), **arguments)
