"""PostgreSQL's regular expressions: `syntax` reads one, and `matching` runs it over UTF-8 bytes."""
