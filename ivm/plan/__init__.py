"""Query plans and the rewrites that improve them."""
