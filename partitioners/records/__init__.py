"""TeraSort's 100-byte records: their layout, generators and checksum."""
