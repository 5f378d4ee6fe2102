"""Reads and writes data sets through Spark, keeping their order and their partitions."""
