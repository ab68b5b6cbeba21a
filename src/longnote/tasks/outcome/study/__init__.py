"""The outcome study: its trials, its tables and its report. `predict` needs none of it."""
