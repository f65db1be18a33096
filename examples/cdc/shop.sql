-- The application's own database. Run this in a PostgreSQL that has wal_level = logical.

CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL, region text NOT NULL);
CREATE TABLE orders (id serial PRIMARY KEY, customer int NOT NULL REFERENCES customers, amount numeric(10, 2));

CREATE SCHEMA reports;
CREATE TABLE reports.revenue (region text PRIMARY KEY, orders bigint, total numeric);

INSERT INTO customers VALUES (1, 'Ada', 'north'), (2, 'Bo', 'south'), (3, 'Cy', 'south');
INSERT INTO orders (customer, amount) VALUES (1, 20), (2, 5.50), (3, 12);
