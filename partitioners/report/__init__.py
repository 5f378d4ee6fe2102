"""Balance figures and pictures."""
