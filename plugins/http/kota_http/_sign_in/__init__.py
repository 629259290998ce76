"""Signing in to a remote server. Only `account` and `login` are light: the rest imports the MCP SDK."""
