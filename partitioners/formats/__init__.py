"""The kinds of file that the sort engine reads and writes."""
