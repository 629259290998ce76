"""Servers that belong to a project: in its `kota.project.toml`, or in a client's file there."""
