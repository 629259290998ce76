"""From a description to tools. The parsing runs in a process of its own, so that other calls go on."""
