"""What the strategies do to DataFrames."""
