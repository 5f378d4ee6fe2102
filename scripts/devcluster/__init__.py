"""The development cluster. It needs only the standard library, so it runs before any environment exists."""
