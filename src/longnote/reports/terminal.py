"""Lay out a command's result as plain text."""

from longnote.io.outputs import Summary


def joined_figures(row: Summary, between: str, *names: str) -> str:
    """Format these figures of a row to three decimals and join them, skipping missing ones."""
    return between.join(f"{row[name]:.3f}" for name in names if row[name] is not None)


def text_records(rows: list[Summary]) -> str:
    """Lay out dictionaries as a table, with their keys as its header."""
    cells = [[value if isinstance(value, str) else f"{value:,}" for value in row.values()] for row in rows]
    return text_table([[name.capitalize() for name in rows[0]], *cells])


def text_pairs(lines: dict[str, str]) -> str:
    """Lay out labels and values in two columns."""
    return text_table([list(line) for line in lines.items()])


def text_table(rows: list[list[str]]) -> str:
    """Lay out rows of text in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
