"""TeraSort's steps on Spark: generate, sample, sort and validate 100-byte records."""
