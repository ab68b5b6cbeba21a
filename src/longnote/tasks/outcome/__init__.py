"""Outcome prediction: from labelled examples to probabilities, and what they are worth."""
