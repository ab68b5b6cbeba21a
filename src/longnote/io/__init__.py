"""Storage on disks and object stores: the vector store, the cache, publishing, locks and DuckDB."""
