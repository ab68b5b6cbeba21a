"""What the matcher reads from a corpus: charts, terms and stated traits."""
