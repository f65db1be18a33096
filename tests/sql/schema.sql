CREATE TABLE customers (
    id int PRIMARY KEY, name text NOT NULL, country char(2), email varchar(40) UNIQUE, joined date, vip boolean,
    referrer int
);
CREATE TABLE products (
    id int PRIMARY KEY, name text NOT NULL, category text, price numeric(8, 2), weight float8, tags text[],
    specs jsonb
);
CREATE TABLE orders (
    id bigint PRIMARY KEY, customer_id int, status varchar(10), placed timestamp, shipped timestamptz,
    total numeric(10, 2)
);
CREATE TABLE items (order_id bigint, product_id int, quantity smallint, PRIMARY KEY (order_id, product_id));
CREATE TABLE t (a int, b int, c text);
CREATE TABLE u (a int, b bigint, d text);
CREATE TABLE edges (source int, target int, cost int);
CREATE VIEW paid AS SELECT id, customer_id, total FROM orders WHERE status IN ('paid', 'shipped');
