"""The public API of KOTA. Every other module of this package is private."""
