"""`find`, which gives every patient whose notes match a query."""
