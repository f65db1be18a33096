"""Functions, operators and casts, one family a module. The registry loads every module here."""
