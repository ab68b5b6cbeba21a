"""The studies: who is in them, what is compared, and what came of it."""
