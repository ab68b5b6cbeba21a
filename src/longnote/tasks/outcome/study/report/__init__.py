"""What a paper needs of a study: its cohort, ratios, curves and methods, and the page that shows them."""
