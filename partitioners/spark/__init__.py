"""Starting Spark, and running Python tasks on it."""
