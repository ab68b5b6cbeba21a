"""One module a command, and the Ray runtime. Nothing outside this package imports Ray."""
