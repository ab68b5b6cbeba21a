"""Find, check and load a published model, and the recipe that it comes with."""
