"""Rewrites tables in place: which files to rewrite, and commits to Hive-style folders, Delta and Iceberg."""
