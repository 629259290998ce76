"""The things that plugins and the gateway hand each other."""
