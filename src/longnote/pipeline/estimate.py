"""What embedding would take, found without Ray and without a forward pass."""

import random
from collections import Counter

from longnote.corpus.parts import Corpus
from longnote.encoders.catalog import ENCODERS
from longnote.encoders.recipe import Recipe
from longnote.encoders.segments import Segmenter
from longnote.outputs import Summary
from longnote.pipeline.encoding import choose_precision, likely_device
from longnote.pipeline.ingest import StagedCorpus
from longnote.pipeline.plan import Plan
from longnote.pipeline.settings import EmbedSettings
from longnote.pipeline.workspace import Workspace
from longnote.pooling import vector_widths
from longnote.schema import NOTE_STATISTICS
from longnote.store import Store

_SAMPLE_BYTES = 20_000_000
_FLOAT_BYTES = 4


def estimate_embedding(
    staged: StagedCorpus, recipe: Recipe, settings: EmbedSettings, workspace: Workspace
) -> Summary:
    corpus, found = staged.draft, staged.summary
    device = likely_device(settings)
    store = Store(workspace.store_folder(settings.store))
    precision = choose_precision(settings, store, device)
    whole = Plan.make(corpus, None, workspace.new_scratch(), settings.memory_gb)
    left = Plan.make(
        corpus, store.shelf("notes", recipe.describe(precision)), workspace.new_scratch(), settings.memory_gb
    )

    segmenter = Segmenter(recipe)
    counts = _count_tokens(corpus, whole, segmenter, device)
    counts_left = _count_tokens(corpus, left, segmenter, device) if left.notes_reused else counts
    # Notes with the very same text were counted once.
    copies = found["text_bytes"] / whole.bytes_left
    width = recipe.checkpoint.width
    widths = vector_widths(ENCODERS[settings.encoder].readout, settings.pooling, width)
    exported = (
        settings.export_notes * found["notes"] * widths["note_width"]
        + found["patients"] * widths["patient_width"]
    )
    disk = {
        "corpus": corpus.folder.size(),
        "store": left.texts_left * len(NOTE_STATISTICS) * width * _FLOAT_BYTES,
        "export": exported * _FLOAT_BYTES,
    }
    return {
        "dry_run": True,
        **{name: found[name] for name in ("notes_read", "notes_skipped", "notes", "patients")},
        "notes_reused": left.notes_reused,
        "notes_left": left.notes_left,
        "tokens": round(counts["tokens"] * copies),
        "tokens_truncated": round(counts["tokens_truncated"] * copies),
        "share_repeated": 1 - counts["distinct"] / (counts["in_segments"] * copies),
        "tokens_left": counts_left["distinct"],
        "is_sampled": whole.bytes_left > _SAMPLE_BYTES,
        "precision": precision,
        "disk_bytes": disk | {"total": sum(disk.values())},
    }


def _count_tokens(corpus: Corpus, plan: Plan, segmenter: Segmenter, device: str) -> Counter[str]:
    """Token counts of the plan's shards, scaled up from a sample when there are many."""
    checkpoint = segmenter.recipe.checkpoint
    shards = plan.shards(checkpoint.flops_per_token, device)
    random.Random(0).shuffle(shards)
    counts: Counter[str] = Counter()
    sampled = 0
    for shard in shards:
        notes = segmenter(corpus.texts(shard.bucket, plan.positions(shard))["text"].to_pylist())
        lengths = [len(segment) + checkpoint.special_tokens for segment in notes.distinct]
        counts.update({name: int(notes.counts[name].sum()) for name in ("tokens", "tokens_truncated")})
        counts.update(distinct=sum(lengths), in_segments=sum(lengths[index] for index in notes.sequence))
        if (sampled := sampled + shard.text_bytes) >= _SAMPLE_BYTES:
            break
    return Counter({name: round(count * plan.bytes_left / sampled) for name, count in counts.items()})
