"""Notes as sparse and dense vectors."""
