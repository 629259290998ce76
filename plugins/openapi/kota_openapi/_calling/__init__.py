"""From the call of a tool to a request, and from the response to a result."""
