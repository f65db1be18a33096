CREATE TABLE IF NOT EXISTS purchases (customer text NOT NULL, item text NOT NULL, price numeric(8, 2) NOT NULL);

CREATE MATERIALIZED VIEW IF NOT EXISTS spending AS
SELECT customer, item, count(*) AS bought, sum(price) AS total
FROM purchases
GROUP BY customer, item;
