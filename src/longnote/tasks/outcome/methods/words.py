"""The paper's four baselines over words. Their embeddings are learned from the training patients alone."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from longnote.encoders.inputs.sentences import split_sentences
from longnote.schema import Indices, Scores
from longnote.tasks.outcome.method_settings import MethodSettings, WordSettings
from longnote.tasks.outcome.methods.base import Method, Training
from longnote.tasks.outcome.methods.objective import network_outputs
from longnote.tasks.outcome.methods.recurrent import all_states, final_states, outputs_of, predictor
from longnote.tasks.outcome.saved import FittedWeights
from longnote.text.words import tokens
from longnote.training.layers import Pool, RecurrentLevel, dense_tanh, padded
from longnote.training.steps import device_of

# A document's sentences, each as its words' numbers.
Sentences = list[Indices]

_MOST_WORDS, _FEWEST_DOCUMENTS = 30_000, 2
_UNKNOWN = 0


def learn_vocabulary(texts: Iterable[str]) -> list[str]:
    """The commonest words of the texts.

    A word of one document stays unknown, which also teaches the network what to make of unknown ones.
    """
    documents = Counter(word for text in texts for word in dict.fromkeys(tokens(text.lower())))
    return [word for word, count in documents.most_common(_MOST_WORDS) if count >= _FEWEST_DOCUMENTS]


def numbered(texts: Iterable[str], vocabulary: list[str], language: str, kept: slice) -> list[Sentences]:
    """Turn each text into sentences of word ids. `kept` chooses among a document's words."""
    numbers = {word: number for number, word in enumerate(vocabulary, _UNKNOWN + 1)}
    documents = []
    for text in texts:
        words = [
            (place, numbers.get(word, _UNKNOWN))
            for place, sentence in enumerate(split_sentences(text, language))
            for word in tokens(sentence.lower())
        ]
        places, ids = np.array(words[kept] or [(0, _UNKNOWN)]).T
        documents.append(np.split(ids, np.flatnonzero(np.diff(places)) + 1))
    return documents


class WordNetwork(nn.Module):
    """Word embeddings, a layer that reads them whole or by sentence, and a head that gives the outputs."""

    def __init__(
        self, method: "WordMethod", vocabulary: int, width: int, dropout: float, outputs: int
    ) -> None:
        super().__init__()
        self.embed, self.is_by_sentence = nn.Embedding(vocabulary + 1, width), method.is_by_sentence
        self.read = method.reader(width, dropout)
        self.predict = predictor(2 * width, dropout, outputs)
        if self.is_by_sentence:
            self.read_sentences = RecurrentLevel(2 * width, width, "att", dropout)

    def forward(self, documents: Sequence[Sentences]) -> Tensor:
        sentences = [sentence for document in documents for sentence in document]
        words = self.embed(torch.from_numpy(np.concatenate(sentences)).to(device_of(self)))
        if not self.is_by_sentence:
            return self.predict(self.read(list(words.split([sum(map(len, each)) for each in documents]))))
        vectors = self.read(list(words.split([len(sentence) for sentence in sentences])))
        return self.predict(self.read_sentences(list(vectors.split([len(each) for each in documents]))))


class _LastState(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, width, bidirectional=True)

    def forward(self, sequences: list[Tensor]) -> Tensor:
        return final_states(self.lstm, sequences)


class _RecurrentConvolution(nn.Module):
    """Each word between its two contexts, a dense layer, then the max over words."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, width, bidirectional=True)
        self.mix = nn.Sequential(nn.Dropout(dropout), dense_tanh(3 * width, 2 * width))
        self.pool = Pool("max", 2 * width)

    def forward(self, sequences: list[Tensor]) -> Tensor:
        words, mask = padded(sequences)
        return self.pool(self.mix(torch.cat([words, all_states(self.lstm, sequences)], dim=2)), mask)


def _attention(width: int, dropout: float) -> nn.Module:
    return RecurrentLevel(width, width, "att", dropout)


@dataclass(frozen=True)
class WordMethod(Method):
    """A method that trains a `WordNetwork` from scratch."""

    reader: Callable[[int, float], nn.Module]  # from a width and a dropout, a layer that reads a run of words
    is_by_sentence: bool = False

    input_settings = frozenset({"clean_text", "keep", "language"})
    hyperparameters = frozenset(WordSettings.model_fields)
    is_network = True

    def fit(self, training: Training) -> FittedWeights:
        settings, vocabulary = training.settings, learn_vocabulary(training.examples[0])
        torch.manual_seed(training.split.seed)
        network, documents = self._prepare(vocabulary, training.inputs, settings, training.split.kind.width)
        curve = training.fit_network(
            network, documents, settings.word_batch_size, settings.word_learning_rate
        )
        return FittedWeights.of(network, curve, vocabulary=vocabulary)

    def score(
        self, learned: FittedWeights, inputs: Sequence[Any], settings: MethodSettings, device: Any = "cpu"
    ) -> Scores:
        network, documents = self._prepare(learned.parts["vocabulary"], inputs, settings, outputs_of(learned))
        learned.load_into(network)
        return network_outputs(network.to(device), documents, settings.word_batch_size)

    def _prepare(
        self, vocabulary: list[str], texts: Sequence[str], settings: MethodSettings, outputs: int
    ) -> tuple[WordNetwork, list[Sentences]]:
        network = WordNetwork(self, len(vocabulary), settings.word_width, settings.dropout, outputs)
        return network, numbered(texts, vocabulary, settings.language, settings.kept(settings.max_words))


LSTM, LSTM_ATTENTION = WordMethod(_LastState), WordMethod(_attention)
HAN, RCNN = WordMethod(_attention, is_by_sentence=True), WordMethod(_RecurrentConvolution)
