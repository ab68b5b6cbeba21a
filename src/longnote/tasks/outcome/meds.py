"""Predictions in the schema that MEDS's evaluation tools read."""

import pandas as pd
import pyarrow as pa

_PREDICTIONS = pa.schema(
    [
        ("subject_id", pa.int64()),
        ("prediction_time", pa.timestamp("us")),
        ("boolean_value", pa.bool_()),
        ("predicted_boolean_value", pa.bool_()),
        ("predicted_boolean_probability", pa.float32()),
    ]
)


def fits_meds(rows: pd.DataFrame) -> bool:
    """Whether these rows can be written as MEDS, which needs a time, and ids that are whole numbers."""
    ids = rows["patient_id"]
    are_whole = ids.str.fullmatch(r"0|-?[1-9]\d{0,18}").all() and all(abs(int(name)) < 2**63 for name in ids)
    return bool(are_whole and rows["prediction_time"].notna().all())


def meds_predictions(predictions: pd.DataFrame) -> pa.Table:
    """Convert `patient_id`, `prediction_time`, `label`, which may be missing, and `probability` to MEDS."""
    probability = predictions["probability"]
    columns = [
        predictions["patient_id"].map(int),
        predictions["prediction_time"],
        predictions["label"].astype("boolean"),
    ]
    return pa.table(
        [pa.array(column) for column in (*columns, probability > 0.5, probability)], _PREDICTIONS.names
    ).cast(_PREDICTIONS)
