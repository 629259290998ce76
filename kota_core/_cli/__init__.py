"""The `kota` command."""
