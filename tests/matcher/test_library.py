import pandas as pd
import pytest

from longnote import Matcher
from longnote.matcher.inputs import note_table
from longnote.matcher.settings import MatcherSettings
from tests.support.charts import chart_rows, judged, moved

MOVES = {"003-0": "020", "040-1": "005"}
ROWS = moved(chart_rows(50), MOVES)


def test_a_table_of_many_blocks_is_searched_whole(tiny_model, monkeypatch):
    encoder = Matcher.from_settings(MatcherSettings.load(model=tiny_model())).encoder
    model = judged(ROWS, vectors=encoder.encode([row["text"] for row in ROWS]))[1]
    matcher = Matcher(encoder, model)
    whole = matcher.score(pd.DataFrame(ROWS)).set_index("note_id")
    monkeypatch.setattr(note_table, "BLOCK_NOTES", 64)
    monkeypatch.setattr("longnote.io.compaction._FEWEST_SMALL", 2)  # as with very many blocks
    in_blocks = matcher.score(pd.DataFrame(ROWS)).set_index("note_id")
    alerts = in_blocks.nlargest(2, "suspicion")["suggested_patient_id"]
    assert alerts.to_dict() == {"003-0": "003", "040-1": "040"}
    assert in_blocks["suspicion"].tolist() == pytest.approx(whole["suspicion"].tolist(), abs=0.01)
