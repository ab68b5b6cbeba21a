"""Run the matcher over a corpus of any size, block by block."""
