"""Reviewers' decisions: the log that holds them, and the tables that go in and out of it."""
