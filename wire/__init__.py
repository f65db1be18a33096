"""The PostgreSQL protocol as bytes in and messages out. Internal; no sockets, no SQL."""
