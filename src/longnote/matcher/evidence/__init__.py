"""Which charts a note is compared with, and its features against each."""
