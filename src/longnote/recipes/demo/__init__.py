"""Run the commands on generated notes."""
