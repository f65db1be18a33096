"""SQL text to bound statements. The only package that sees the parser's tree."""
