"""Adapting an embedding model to the notes."""
