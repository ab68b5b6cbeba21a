"""The encoding job, which brings the vectors of a corpus into the store."""
