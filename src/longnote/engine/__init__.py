"""What runs on Ray for more than one command: the runtime, encoding, shard map, sweep and trainer."""
