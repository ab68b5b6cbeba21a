"""The question that measures vectors without labels: is a note's own chart the nearest among all the charts?"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy import sparse

from longnote.encoders.encoder import Encoder
from longnote.evaluation.bootstrap import PatientBootstrap, interval
from longnote.io.outputs import Summary
from longnote.schema import Floats, Indices, normalised
from longnote.tasks.adapt.sample import Sample
from longnote.text.tfidf import Tfidf

_LONGEST_NOTE = 4000  # in characters. It bounds what measuring costs
_TIE = 1e-6


class OwnChart(Sample):
    """Notes, each of which is compared with the rest of its own chart and with every other chart."""

    @cached_property
    def openings(self) -> list[str]:
        return [text[:_LONGEST_NOTE] for text in self.texts]

    def ranks_by_model(self, model: str, device: str = "auto") -> Indices:
        """`ranks` under any embedding model, by id or folder."""
        encoder = Encoder(model, encoder="native").set_params(device=device)
        return self.ranks(normalised(encoder.encode(self.openings)))

    def ranks_by_tfidf(self) -> Indices:
        """`ranks` under TF-IDF, which is fitted on these very notes."""
        return self.ranks(Tfidf.fit(self.openings)[1])

    def ranks(self, vectors: Floats | sparse.csr_array) -> Indices:
        """For each note's unit vector, the place of its own chart, from 1. A tie counts against it.

        A chart's vector is the mean of its notes', and a note is left out of its own.
        """
        notes = np.arange(len(self.owners))
        filing = sparse.csr_array((np.ones(len(notes)), (self.owners, notes)))
        products = vectors @ vectors.T
        products = np.nan_to_num(products) if isinstance(products, np.ndarray) else products.toarray()
        with_charts = (filing @ products).T
        squares = (filing @ with_charts).diagonal()
        itself = products.diagonal()
        with_own = with_charts[notes, self.owners]
        own = (with_own - itself) / np.sqrt(np.maximum(squares[self.owners] - 2 * with_own + itself, _TIE))
        cosines = with_charts / np.sqrt(np.maximum(squares, _TIE))
        cosines[notes, self.owners] = own
        return (cosines >= own[:, None] - _TIE).sum(axis=1)

    def figures(self, ranks: Mapping[str, Indices], compared: str) -> dict[str, Summary]:
        """Each system's figures, and how far the one `compared` is ahead of it. Intervals resample patients."""
        weights = PatientBootstrap(self.owners).counts[:, self.owners].astype(np.float32)
        weights /= weights.sum(axis=1, keepdims=True)
        return {
            name: {
                "first": float(np.mean(places == 1)),
                "first_interval": list(interval(weights @ (places == 1))),
                "in_first_ten": float(np.mean(places <= 10)),
                "mrr": float(np.mean(1 / places)),
                "lead_interval": list(interval(weights @ (ranks[compared] == 1) - weights @ (places == 1))),
            }
            for name, places in ranks.items()
        }
