"""Metrics and tests. They read scores, and know nothing of models."""
