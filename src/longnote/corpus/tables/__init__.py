"""Read rows of text as a table of known fields."""
