"""Reads DataStage's job exports, and says how each link partitions and sorts its rows. Imports no PySpark."""
