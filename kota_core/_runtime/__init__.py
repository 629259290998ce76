"""What answers a request: the registry of contributions, the gate and the call path."""
