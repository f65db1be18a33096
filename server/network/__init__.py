"""A client's socket: its start-up, and the rows and errors that leave by it."""
