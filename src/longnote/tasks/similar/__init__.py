"""Find similar patients, and charts that may be one person."""
