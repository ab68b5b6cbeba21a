"""Split text into words, and weigh them."""
