"""Check what a note says of its patient against the registration table."""
