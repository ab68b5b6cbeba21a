"""Turn notes into note and patient vectors."""
