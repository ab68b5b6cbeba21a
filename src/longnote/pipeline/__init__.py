"""Kept so that programs written for longnote 0.1.0 still run. Nothing in longnote imports it."""
