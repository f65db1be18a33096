"""Users' Python as plans see it. The processes that run it are in `server.python`."""
