"""`ingest`, `status` and `erase`, which look after an output folder and need no Ray."""
