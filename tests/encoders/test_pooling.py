import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from longnote.encoders.pooling import pool_patients
from longnote.schema import vector_column
from tests.support.reference import pool


@given(
    charts=st.lists(st.integers(1, 9), min_size=1, max_size=6),
    piece=st.integers(1, 12),
    pooling=st.sampled_from(["avg", "max", "mean_max"]),
)
def test_a_chart_pools_the_same_however_it_is_cut_into_pieces(charts, piece, pooling):
    patients = np.repeat(np.arange(len(charts)), charts)
    vectors = np.random.default_rng(0).normal(size=(len(patients), 3)).astype(np.float32)
    notes = pa.table({"patient_id": patients.astype(str), "vector": vector_column(vectors)})
    pieces = [notes.slice(start, piece) for start in range(0, len(notes), piece)]
    found = pa.concat_tables(pool_patients(pieces, pooling)).to_pydict()
    assert found["patient_id"] == [str(i) for i in range(len(charts))]
    assert found["note_count"] == charts
    expected = [pool(vectors[patients == i], pooling) for i in range(len(charts))]
    np.testing.assert_allclose(found["vector"], expected, atol=1e-6)
