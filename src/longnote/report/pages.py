"""Render a self-contained HTML page. Every value is escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from longnote.version import VERSION


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("longnote.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return environment.get_template(template).render(version=VERSION, **values)
