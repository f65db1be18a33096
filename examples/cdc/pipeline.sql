-- Mirrors the tables of shop.sql, and keeps each region's revenue current in that same database.
--   psql $SHOP -f examples/cdc/shop.sql
--   tidewell run examples/cdc/pipeline.sql --param url=$SHOP

CREATE SOURCE shop WITH ('connector' = 'postgres-cdc', 'url' = '${url}', 'tables' = 'public.*');

CREATE MATERIALIZED VIEW revenue AS
SELECT c.region, count(*) AS orders, sum(o.amount) AS total
FROM shop.orders o JOIN shop.customers c ON c.id = o.customer
GROUP BY c.region;

CREATE TABLE report (region text PRIMARY KEY, orders bigint, total numeric)
WITH ('connector' = 'jdbc', 'url' = '${url}', 'table-name' = 'reports.revenue');

CREATE JOB reporting AS INSERT INTO report SELECT * FROM revenue;
