"""From text to segments, and from segments to vectors."""
