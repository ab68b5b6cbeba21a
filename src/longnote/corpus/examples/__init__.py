"""Examples: the rows of a table that name a patient, a visit or a moment, and the notes that each may use."""
