"""The parts of `longnote pretrain` that run on Ray."""
