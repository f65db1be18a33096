"""The web console: static pages that speak SQL through /sql, and debug runs."""
