-- Orders and payments come from Kafka, and each minute's paid revenue goes back to it, exactly once.
-- The broker's address is a parameter: see docs/kafka.md.

CREATE TABLE orders (
    orderId  bigint,
    region   text,
    amount   numeric(10, 2),
    placedAt timestamp,
    WATERMARK FOR placedAt AS placedAt - INTERVAL '5' SECOND
) WITH (
    'connector' = 'kafka',
    'properties.bootstrap.servers' = '${broker}',
    'topic' = 'orders',
    'format' = 'json',
    'scan.watermark.idle-timeout' = '10 s',
    'retention' = '1 day'
);

CREATE TABLE payments (
    orderId bigint,
    paidAt  timestamp,
    WATERMARK FOR paidAt AS paidAt - INTERVAL '5' SECOND
) WITH (
    'connector' = 'kafka',
    'properties.bootstrap.servers' = '${broker}',
    'topic' = 'payments',
    'format' = 'json',
    'scan.watermark.idle-timeout' = '10 s',
    'retention' = '1 day'
);

CREATE MATERIALIZED VIEW paid AS
SELECT o.orderId, o.region, o.amount, o.placedAt
FROM orders o
JOIN payments p ON p.orderId = o.orderId AND p.paidAt BETWEEN o.placedAt AND o.placedAt + INTERVAL '30' SECOND;

-- The topic can only be appended to, so each window is sent once, when it has closed.
CREATE SINK revenue AS
SELECT window_start AS minute, region, count(*) AS orders, sum(amount) AS revenue
FROM TUMBLE(paid, placedAt, INTERVAL '1' MINUTE)
GROUP BY window_start, window_end, region
WITH (
    'connector' = 'kafka',
    'properties.bootstrap.servers' = '${broker}',
    'topic' = 'revenue',
    'format' = 'json'
);
