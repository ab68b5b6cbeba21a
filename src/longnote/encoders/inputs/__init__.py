"""The steps from text to what a model reads: sentences, token ids and batches."""
