"""Typed functions: their schemas, their arguments and results, and where they run."""
