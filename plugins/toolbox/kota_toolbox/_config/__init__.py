"""Reading the toolbox config."""
