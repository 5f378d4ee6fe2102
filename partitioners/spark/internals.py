"""Every use of a private PySpark name, tested on Spark 3.5 and 4."""
