"""Everything that runs on Ray for more than one task: the runtime, encoding, shard map, sweep and trainer."""
