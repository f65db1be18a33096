"""Connections, transactions and the tick loop. Internal."""
