"""The names of the audit's results."""

REVIEW_FILE = "review.csv"
EARLIER = "earlier"  # the folder of the earlier lists
SCORES_FILE = "scores.parquet"
ALERTS_FILE = "alerts.parquet"
DECISIONS_FILE = "decisions.parquet"
