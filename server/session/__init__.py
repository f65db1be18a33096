"""One client's statements: the protocol's flow, transaction blocks, prepared statements and cursors."""
