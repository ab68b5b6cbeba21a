"""The encoders by name."""

from dataclasses import dataclass
from typing import Literal

EncoderName = Literal[
    "bert_te_sliding", "bert_cls_sliding", "bert_te", "bert_cls", "longformer", "bert_te_sentences"
]
Unit = Literal["sentence", "note"]
Overflow = Literal["slide", "cut"]
Precision = Literal["fp32", "fp16", "bf16", "int8"]

BERT = "google-bert/bert-base-uncased"
CAMEMBERT = "almanach/camembert-base"
LONGFORMER = "allenai/longformer-base-4096"


@dataclass(frozen=True)
class Encoder:
    """How a note is cut into segments, and which states make a segment's vector."""

    unit: Unit
    overflow: Overflow
    readout: Literal["tokens", "cls"]
    window: int = 512
    global_attention: bool = False
    default_model: str = BERT


ENCODERS: dict[str, Encoder] = {
    "bert_te_sliding": Encoder("sentence", "slide", "tokens"),
    "bert_cls_sliding": Encoder("sentence", "slide", "cls"),
    "bert_te": Encoder("note", "cut", "tokens"),
    "bert_cls": Encoder("note", "cut", "cls"),
    "longformer": Encoder("note", "cut", "tokens", 4096, global_attention=True, default_model=LONGFORMER),
    # A control: sentences without windows, to tell the effect of the one from that of the other.
    "bert_te_sentences": Encoder("sentence", "cut", "tokens"),
}
