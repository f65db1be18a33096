"""Calls models and async functions, outside the tick. The providers are in `server.python.child`."""
