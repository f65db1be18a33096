-- Watches a directory of till receipts, and writes each shop's takings for each hour once that hour is over.
--   tidewell debug examples/files/pipeline.sql --param input=- --param output=- --mock sales=examples/files/incoming/monday.csv --step
--   tidewell run examples/files/pipeline.sql --param input=$PWD/examples/files/incoming --param output=/tmp/takings

CREATE TABLE sales (
    sold_at timestamp,
    shop text,
    postcode text,
    amount numeric(8, 2),
    WATERMARK FOR sold_at AS sold_at - INTERVAL '5' MINUTE
) WITH ('connector' = 'filesystem', 'path' = '${input}', 'format' = 'csv', 'source.monitor-interval' = '1 s');

CREATE TABLE takings (hour timestamp, shop text, sales bigint, total numeric(12, 2))
WITH ('connector' = 'filesystem', 'path' = '${output}', 'format' = 'json');

CREATE MATERIALIZED VIEW by_postcode AS SELECT postcode, sum(amount) AS total FROM sales GROUP BY postcode;

INSERT INTO takings
SELECT window_start, shop, count(*), sum(amount)
FROM TUMBLE(sales, sold_at, INTERVAL '1' HOUR)
GROUP BY window_start, window_end, shop;
