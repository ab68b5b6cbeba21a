"""Pretraining a language model on notes."""
