"""A table as a file that the browser saves."""

import pandas as pd
from flask import Response

from longnote.reports.tables import to_csv


def csv_download(table: pd.DataFrame, name: str) -> Response:
    content = to_csv(table).encode("utf-8-sig")  # Excel needs the mark to read accents
    return Response(
        content, mimetype="text/csv", headers={"Content-Disposition": f"attachment; filename={name}"}
    )
