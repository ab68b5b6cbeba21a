import lancedb
import pandas as pd

import longnote
from longnote.tasks.search.tables import IndexTables
from tests.support.charts import chart_rows


def test_a_task_that_runs_again_after_its_write_adds_no_row_twice(tmp_path, tiny_model, monkeypatch):
    add, given = IndexTables.add, {}

    def add_twice(tables, name, columns):
        given[name] = given.get(name, 0) + len(columns["key"])
        for _ in range(2):
            add(tables, name, columns)

    monkeypatch.setattr(IndexTables, "add", add_twice)
    longnote.index(pd.DataFrame(chart_rows(3)), out=tmp_path, model=tiny_model())
    database = lancedb.connect(tmp_path / "index")
    assert given.keys() >= {"passages", "charts"}
    assert {name: database.open_table(name).count_rows() for name in given} == given
