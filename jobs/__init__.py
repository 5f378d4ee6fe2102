"""The spark-submit programs. Each parses arguments, calls the library and prints the result."""
