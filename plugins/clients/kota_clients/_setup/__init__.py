"""`kota setup`: each entry of a client keeps its name, and starts its server through KOTA."""
