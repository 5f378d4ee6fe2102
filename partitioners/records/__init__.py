"""TeraSort's 100-byte records: generators, checksum, manifest and partition files."""
