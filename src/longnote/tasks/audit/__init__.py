"""Find misfiled notes: from the matcher's scored to a reviewer's list."""
