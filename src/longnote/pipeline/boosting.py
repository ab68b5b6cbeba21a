"""Where XGBoost trains: in the trial, or across workers by one of two engines."""

import uuid
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import ray
import xgboost
from packaging.version import Version
from scipy import sparse

from longnote.errors import InputError
from longnote.models.classifiers import Parameters, boost_here
from longnote.models.matrices import Matrix
from longnote.schema import Indices
from longnote.storage import Location


@dataclass(frozen=True)
class Boosting:
    engine: str
    workers: int
    cpus_each: int
    scratch: Location

    def check(self) -> None:
        if self.engine == "xgboost_ray" and (
            not find_spec("xgboost_ray") or Version(xgboost.__version__) >= Version("2.1")
        ):
            raise InputError(
                f"The xgboost_ray engine needs that package and an xgboost below 2.1 (this is {xgboost.__version__}). "
                "Install 'longnote[xgboost-ray]' on every node, or use --xgboost-engine ray_train."
            )

    @property
    def bundles(self) -> list[dict[str, float]]:
        """A distributing trial mostly waits, and holding a CPU could leave its workers without one."""
        each = {"CPU": float(self.cpus_each)}
        return {"trial": [each], "xgboost_ray": [{}, *[each] * self.workers], "ray_train": [{"memory": 1.0}]}[
            self.engine
        ]

    def trials_at_once(self, room: int) -> int | None:
        """Ray Train's workers lie outside a trial's reservation, so Tune has to be told how many fit."""
        return room // self.workers if self.engine == "ray_train" else None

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
        from ray.train import RunConfig, ScalingConfig
        from ray.train.xgboost import RayTrainReportCallback, XGBoostTrainer

        shares = [
            ray.put((features[i :: self.workers], labels[i :: self.workers])) for i in range(self.workers)
        ]
        result = XGBoostTrainer(
            _boost_share,
            train_loop_config={"parameters": parameters, "trees": trees, "shares": shares},
            scaling_config=ScalingConfig(
                num_workers=self.workers, resources_per_worker={"CPU": self.cpus_each}
            ),
            run_config=RunConfig(uuid.uuid4().hex, self.scratch.path, self.scratch.filesystem),
        ).fit()
        return RayTrainReportCallback.get_model(result.checkpoint)


def _boost_share(config: dict[str, Any]) -> None:
    from ray.train import get_context
    from ray.train.xgboost import RayTrainReportCallback

    features, labels = ray.get(config["shares"][get_context().get_world_rank()])
    matrix = xgboost.DMatrix(features, labels)
    xgboost.train(config["parameters"], matrix, config["trees"], callbacks=[RayTrainReportCallback()])
