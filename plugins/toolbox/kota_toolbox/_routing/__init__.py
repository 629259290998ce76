"""From a client's request to the server that it is for."""
