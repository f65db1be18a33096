"""Event-time syntax and Flink's spellings: the `*_syntax` modules edit tokens, and the others bind."""
