"""`serve`: pages on which people review alerts, search notes and explore patients."""
