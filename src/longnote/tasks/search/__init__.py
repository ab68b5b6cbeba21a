"""`index` and `search`: find patients by the words and the meaning of their notes."""
