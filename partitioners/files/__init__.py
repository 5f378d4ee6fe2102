"""The pipeline of every file job: source, layout, validation, manifest and result."""
