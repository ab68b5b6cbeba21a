"""The map of the patients: where each lies, what colours them, and who is selected."""
