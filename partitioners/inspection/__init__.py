"""What `tera inspect` says of an output or of saved boundaries."""
