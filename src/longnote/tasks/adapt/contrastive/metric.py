"""The metric that ends an adapted model: learned in closed form, and saved as a dense layer of its recipe."""

import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import safetensors.numpy

from longnote.encoders.models.checkpoint import MODULES, Checkpoint
from longnote.encoders.models.native import NativeRecipe
from longnote.io.storage import Location
from longnote.matcher.vectors.semantic import learn_metric
from longnote.schema import Floats


@dataclass(frozen=True)
class Metric:
    """Whitens what varies between two passages of one patient, such as the kind of note."""

    centre: Floats
    projection: Floats

    @classmethod
    def fit(cls, vectors: Floats) -> Self:
        """Learn from the vectors of pairs. The fewer they are, the less the metric changes."""
        count, width = len(vectors) // 2, vectors.shape[1]
        centre = vectors.mean(axis=0)
        projection = learn_metric(vectors - centre, np.arange(count).repeat(2), width / (width + count), 0)
        return cls(centre, projection)

    def save_after(self, recipe: NativeRecipe, start: Checkpoint, folder: Location) -> None:
        """Write the recipe's files, with this metric and a normalising as its last modules."""
        recipe.save(folder)
        if MODULES in recipe.files:
            modules = json.loads(recipe.files[MODULES])
        else:
            modules = [_module(0, "Transformer") | {"path": ""}, _module(1, "Pooling")]
            pooling = {
                "word_embedding_dimension": start.width,
                "pooling_mode_mean_tokens": not start.is_decoder,
            }
            (folder / "1_Pooling/config.json").write_json(
                pooling | {"pooling_mode_lasttoken": start.is_decoder}
            )
        dense = _module(len(modules), "Dense")
        width = len(self.centre)
        layer = {"in_features": width, "out_features": width, "bias": True}
        (folder / dense["path"] / "config.json").write_json(
            layer | {"activation_function": "torch.nn.modules.linear.Identity"}
        )
        weights = {"linear.weight": self.projection.T.copy(), "linear.bias": -self.centre @ self.projection}
        (folder / dense["path"] / "model.safetensors").write_bytes(safetensors.numpy.save(weights))
        (folder / MODULES).write_json([*modules, dense, _module(len(modules) + 1, "Normalize")])


def _module(place: int, kind: str) -> dict[str, Any]:
    return {
        "idx": place,
        "name": str(place),
        "path": f"{place}_{kind}",
        "type": f"sentence_transformers.models.{kind}",
    }
