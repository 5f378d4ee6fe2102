"""What the programs in jobs/ share: arguments, results, exit status and the tera command."""
