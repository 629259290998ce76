"""Keeping a client's rules in force when the toolbox config later gives a tool another name, or another route."""
