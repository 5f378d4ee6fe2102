"""Lines, CSV and JSON Lines, whose rows come out as they were spelt."""
