"""Run a loaded model over batches of token ids, fast."""
