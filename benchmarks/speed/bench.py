"""What every measurement is given."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Bench:
    data: Path  # holds cases_en, synthea and tcga, each with a notes.parquet
    work: Path
    model: str
    rounds: int
    patients: int  # of `rerun` and `int8_accuracy`
    seconds: int  # of the long run
    peers_python: str  # of the environment with the ONNX and OpenVINO back ends

    def charts(self, corpus: str) -> list[pd.DataFrame]:
        """Each patient's notes, in a fixed random order of patients."""
        notes = pd.read_parquet(self.data / corpus / "notes.parquet")
        charts = [chart for _, chart in notes.groupby("patient_id")]
        return [charts[index] for index in np.random.default_rng(0).permutation(len(charts))]

    def write(self, name: str, charts: list[pd.DataFrame]) -> Path:
        pd.concat(charts).to_parquet(file := self.work / f"{name}.parquet", index=False)
        return file
