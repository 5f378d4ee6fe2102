"""Keys and their order: encoding, sort kernels, the trie, sampling, range maps and row hashes."""
