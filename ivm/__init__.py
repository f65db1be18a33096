"""SQL, plans and the operators that maintain them. Internal; no sockets, threads or clock."""
