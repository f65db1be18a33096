"""SQL as text, tokens and the parser's tree."""
