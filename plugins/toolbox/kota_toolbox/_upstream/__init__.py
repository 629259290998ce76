"""One upstream server: its links, its lists, and its supervision."""
