"""`index` and `search`: find patients by the words and the meaning of their notes."""

import os

# Read when LanceDB is imported. Its warnings about small clusters ask for nothing that a user can do.
os.environ.setdefault("LANCEDB_LOG", "error")
