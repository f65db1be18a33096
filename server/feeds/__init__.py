"""Change feeds: the changelogs that ticks write, and the subscriptions that read them."""
