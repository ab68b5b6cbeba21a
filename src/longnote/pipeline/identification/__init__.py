"""The parts of `longnote identify` that run on Ray."""
