"""Where XGBoost trains: in the trial, or across workers by one of two engines."""

import tempfile
import uuid
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import ray
import ray.train
import xgboost
from packaging.version import Version
from scipy import sparse

from longnote.engine.sweep import WAITING_TRIAL
from longnote.errors import InputError
from longnote.io.storage import Location
from longnote.schema import Indices
from longnote.training.classifiers import Parameters, boost_here
from longnote.training.matrices import Matrix

_MODEL = "model.ubj"


@dataclass(frozen=True)
class Boosting:
    """Trains an XGBoost booster with the chosen engine, and says what resources that takes."""

    engine: str
    workers: int
    cpus_each: int
    scratch: Location

    def check(self) -> None:
        """Refuse the xgboost_ray engine if the installed packages cannot run it."""
        if self.engine == "xgboost_ray" and (
            not find_spec("xgboost_ray") or Version(xgboost.__version__) >= Version("2.1")
        ):
            raise InputError(
                f"The xgboost_ray engine needs that package and an xgboost below 2.1 (this is {xgboost.__version__}). "
                "Install 'longnote[xgboost-ray]' on every node, or use --xgboost-engine ray_train."
            )

    @property
    def bundles(self) -> list[dict[str, float]]:
        """The resources that Tune reserves for a trial.

        A distributing trial mostly waits, and holding a CPU could leave its workers without one.
        """
        each = {"CPU": float(self.cpus_each)}
        return {"trial": [each], "xgboost_ray": [{}, *[each] * self.workers], "ray_train": WAITING_TRIAL}[
            self.engine
        ]

    def trials_at_once(self, room: int) -> int | None:
        """How many trials may run at once, or None to leave that to Tune.

        Ray Train's workers lie outside a trial's reservation, so Tune has to be told how many fit.
        """
        return max(room // self.workers, 1) if self.engine == "ray_train" else None

    def __call__(
        self, parameters: Parameters, trees: int, features: Matrix, labels: Indices
    ) -> xgboost.Booster:
        engine = {"trial": boost_here, "xgboost_ray": self._xgboost_ray, "ray_train": self._ray_train}[
            self.engine
        ]
        return engine({"nthread": self.cpus_each, **parameters}, trees, features, labels)

    def _xgboost_ray(
        self, parameters: Parameters, trees: int, features: Matrix, labels: Indices
    ) -> xgboost.Booster:
        import xgboost_ray

        if sparse.issparse(features):  # which it cannot take
            return boost_here(parameters, trees, features, labels)
        actors = xgboost_ray.RayParams(
            num_actors=self.workers, cpus_per_actor=self.cpus_each, gpus_per_actor=0
        )
        matrix = xgboost_ray.RayDMatrix(features, labels)
        return xgboost_ray.train(
            parameters, matrix, num_boost_round=trees, ray_params=actors, verbose_eval=False
        )

    def _ray_train(
        self, parameters: Parameters, trees: int, features: Matrix, labels: Indices
    ) -> xgboost.Booster:
        from ray.train.xgboost import XGBoostTrainer  # slow to import, and seldom used

        shares = [
            ray.put((features[i :: self.workers], labels[i :: self.workers])) for i in range(self.workers)
        ]
        result = XGBoostTrainer(
            _boost_share,
            train_loop_config={"parameters": parameters, "trees": trees, "shares": shares},
            scaling_config=ray.train.ScalingConfig(
                num_workers=self.workers, resources_per_worker={"CPU": self.cpus_each}
            ),
            run_config=ray.train.RunConfig(uuid.uuid4().hex, self.scratch.path, self.scratch.filesystem),
        ).fit()
        with result.checkpoint.as_directory() as folder:
            return xgboost.Booster(model_file=Path(folder, _MODEL))


def _boost_share(config: dict[str, Any]) -> None:
    context = ray.train.get_context()
    features, labels = ray.get(config["shares"][context.get_world_rank()])
    booster = xgboost.train(config["parameters"], xgboost.DMatrix(features, labels), config["trees"])
    # One report, at the end. Ray's callback reports every tree, and each report waits for the controller.
    with tempfile.TemporaryDirectory() as folder:
        booster.save_model(Path(folder, _MODEL))
        ray.train.report(
            {}, ray.train.Checkpoint.from_directory(folder) if context.get_world_rank() == 0 else None
        )
