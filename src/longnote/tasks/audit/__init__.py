"""Find misfiled notes: from the matcher's scores to a reviewer's list."""
