"""A static model: a table of word vectors that is learned from the notes alone."""
