"""The named encoders, such as `bert_te_sliding`, and their default models."""

from dataclasses import dataclass
from typing import Literal

EncoderName = Literal[
    "bert_te_sliding", "bert_cls_sliding", "bert_te", "bert_cls", "longformer", "bert_te_sentences", "native"
]
Readout = Literal["tokens", "cls", "native"]
Unit = Literal["sentence", "note"]
Overflow = Literal["slide", "cut"]
Device = Literal["auto", "cpu", "gpu"]
Precision = Literal["fp32", "fp16", "bf16", "int8"]

BERT = "google-bert/bert-base-uncased"
CAMEMBERT = "almanach/camembert-base"
LONGFORMER = "allenai/longformer-base-4096"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
XLNET = "xlnet/xlnet-base-cased"


def default_model(language: str) -> str:
    """The embedding model of every command that is given none. It is small, and so quick on a CPU."""
    return MINILM if language == "en" else MULTILINGUAL_MINILM


@dataclass(frozen=True)
class EncoderPreset:
    """How a note is cut into segments, and which states make a segment's vector."""

    unit: Unit
    overflow: Overflow
    readout: Readout
    window: int = 512
    global_attention: bool = False
    paper_model: str | None = BERT

    def default_model(self, language: str) -> str:
        return self.paper_model or default_model(language)


ENCODERS: dict[str, EncoderPreset] = {
    "bert_te_sliding": EncoderPreset("sentence", "slide", "tokens"),
    "bert_cls_sliding": EncoderPreset("sentence", "slide", "cls"),
    "bert_te": EncoderPreset("note", "cut", "tokens"),
    "bert_cls": EncoderPreset("note", "cut", "cls"),
    "longformer": EncoderPreset("note", "cut", "tokens", 4096, global_attention=True, paper_model=LONGFORMER),
    # A control: sentences without windows, to tell the effect of the one from that of the other.
    "bert_te_sentences": EncoderPreset("sentence", "cut", "tokens"),
    # Not of the paper: each window gets the model's own recipe, which also sets the window's length.
    "native": EncoderPreset("note", "slide", "native", paper_model=None),
}
