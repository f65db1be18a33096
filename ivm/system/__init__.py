"""pg_catalog and information_schema: relations that are computed from the catalog when they are read."""
