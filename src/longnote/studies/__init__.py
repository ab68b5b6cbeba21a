"""What every study does: plan trials, run those that are left, and report on their scores."""
