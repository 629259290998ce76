"""Local HTTP servers that stand in for the outside services, and what every service bundle is tested on."""
