"""A client's connection, in both eras of the protocol."""
