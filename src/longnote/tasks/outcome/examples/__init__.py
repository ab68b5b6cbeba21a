"""The notes that each example may use, and what a method reads of them."""
