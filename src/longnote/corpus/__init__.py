"""From the files that users have to the corpus that every command reads."""
