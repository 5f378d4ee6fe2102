"""The block engine: plan, sample, map, reduce and spill. It imports no PySpark."""
