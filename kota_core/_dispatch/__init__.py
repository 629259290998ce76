"""What answers a request: the registry of contributions, the access decision and the call path."""
