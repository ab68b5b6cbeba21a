"""The parts of `longnote outcome` and `longnote predict` that run on Ray."""
