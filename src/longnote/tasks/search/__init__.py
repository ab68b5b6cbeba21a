"""`index`, `search` and `similar`: find patients by the words and the meaning of their notes."""
