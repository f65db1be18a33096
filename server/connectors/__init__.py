"""Tables that read from and write to other systems, and the jobs that feed them."""
