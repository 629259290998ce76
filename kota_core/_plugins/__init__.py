"""Finding, loading and switching plugins."""
