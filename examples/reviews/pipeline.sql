-- Sorts reviews into topics as they arrive, with a small model that runs on this machine, and keeps each
-- topic's rating up to date. The first run downloads the model, 90 MB, from Hugging Face.
--   pip install '.[onnx]'
--   tidewell run examples/reviews/pipeline.sql
--   python examples/reviews/customers.py &
--   tidewell watch by_topic

CREATE TABLE reviews (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, stars int, body text);

CREATE MODEL topics INPUT (body text) OUTPUT (topic text, similarity real) WITH (
    'provider' = 'onnx',
    'model' = 'Xenova/all-MiniLM-L6-v2',
    'labels' = '{
        "delivery": "shipping and delivery of the parcel",
        "price": "price, cost and value for money",
        "battery": "battery life and charging",
        "support": "customer service and support staff"
    }'
);

CREATE MATERIALIZED VIEW sorted_reviews AS
SELECT id, stars, body, CASE WHEN similarity > 0.2 THEN topic ELSE 'other' END AS topic
FROM ML_PREDICT(TABLE reviews, MODEL topics, DESCRIPTOR(body));

CREATE MATERIALIZED VIEW by_topic AS
SELECT topic, count(*) AS reviews, round(avg(stars), 2) AS stars, count(*) FILTER (WHERE stars < 3) AS complaints
FROM sorted_reviews
GROUP BY topic;
