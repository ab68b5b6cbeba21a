"""Commands that chain other commands."""
