"""The matcher: how well a note fits a chart, learned from a corpus in which most notes are filed rightly."""
