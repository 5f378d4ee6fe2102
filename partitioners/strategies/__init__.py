"""DataStage's partitioning methods and collectors, for RDDs and DataFrames."""
