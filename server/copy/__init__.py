"""COPY to and from a client."""
