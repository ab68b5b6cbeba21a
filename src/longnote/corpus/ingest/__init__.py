"""Turn a table of notes, and the corpus that it adds to, into a new corpus."""
