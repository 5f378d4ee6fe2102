"""What the strategies do to RDDs."""
