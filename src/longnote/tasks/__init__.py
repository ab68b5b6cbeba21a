"""One folder for each feature, with its settings, command, models and report."""
