"""Find misfiled notes: from the matcher's verdicts to a reviewer's list."""
