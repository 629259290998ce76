"""`kota install`: one entry for all of KOTA, in place of a client's servers."""
