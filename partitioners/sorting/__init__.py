"""The total-order sort of files: planning, sampling, block shuffle, spilling and validation."""
