"""Runs users' Python in child processes. The modules of `child` run there, and the others in the server."""
