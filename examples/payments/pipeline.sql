-- Start the server in this directory, or with it on PYTHONPATH, so that it finds settle.py.
--   PYTHONPATH=examples/payments tidewell serve
--   tidewell run examples/payments/pipeline.sql

CREATE TABLE orders (id bigint, amount numeric(12, 2), ts timestamp, WATERMARK FOR ts AS ts - INTERVAL '5' SECOND);
CREATE TABLE payments (order_id bigint, amount numeric(12, 2), ts timestamp, WATERMARK FOR ts AS ts - INTERVAL '5' SECOND);

CREATE FUNCTION settle(ord TABLE, pay TABLE, patience interval)
RETURNS TABLE (status text, ordered numeric, paid numeric)
LANGUAGE python AS 'settle.Settle';

CREATE MATERIALIZED VIEW settled AS
SELECT * FROM settle(ord => TABLE(orders) PARTITION BY id, pay => TABLE(payments) PARTITION BY order_id,
                     patience => INTERVAL '2' HOUR, on_time => DESCRIPTOR(ts));
