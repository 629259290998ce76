"""The MCP server: both protocol eras, on stdio and HTTP."""
