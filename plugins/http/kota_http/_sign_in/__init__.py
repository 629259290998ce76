"""Signing in to a remote server. Only `account`, `login` and `per_user` are light: the rest imports the MCP SDK."""
