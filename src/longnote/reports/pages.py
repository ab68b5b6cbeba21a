"""Render a self-contained HTML page. Every value is escaped."""

from functools import partial
from typing import Any

import pandas as pd
import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from longnote.io.storage import Location
from longnote.reports.tables import to_csv
from longnote.version import VERSION


def render(template: str, **values: Any) -> str:
    """Fill in a template, which is named by its path within the package."""
    environment = Environment(
        loader=PackageLoader("longnote", ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["yaml"] = partial(yaml.safe_dump, allow_unicode=True)
    return environment.get_template(template).render(version=VERSION, **values)


def write_report(folder: Location, page: str, tables: dict[str, pd.DataFrame], latex: dict[str, str]) -> None:
    """Write a study's report.html, a CSV file for each table that has columns, and its LaTeX tables."""
    texts = {f"{name}.csv": to_csv(table) for name, table in tables.items() if len(table.columns)}
    texts |= {f"latex/{name}.tex": text for name, text in latex.items()} | {"report.html": page}
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
