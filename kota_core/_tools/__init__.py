"""Turning typed functions into tools."""
