"""What is fitted on a split. Nothing here needs Ray."""
