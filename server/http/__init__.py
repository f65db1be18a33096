"""HTTP: the console, change feeds, metrics and health. aiohttp is imported when the first client comes."""
