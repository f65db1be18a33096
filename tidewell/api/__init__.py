"""What `import tidewell` offers. It is a client, and imports nothing of the engine.

Only the names in `tidewell.__all__` are promised, and not the modules that they live in.
"""
