"""TPC-H's queries as views, under batches of orders that are deleted and inserted again."""
