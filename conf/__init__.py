"""Spark properties for `tera` and for `spark-submit --properties-file`."""
