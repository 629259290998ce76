"""What every other layer needs, and that knows nothing of the gateway."""
