WITH first_order AS (SELECT customer_id, date_trunc('month', min(placed)) AS cohort FROM orders GROUP BY 1),
activity AS (
    SELECT cohort, (extract(year FROM age(date_trunc('month', placed), cohort)) * 12
        + extract(month FROM age(date_trunc('month', placed), cohort)))::int AS month, customer_id
    FROM orders JOIN first_order USING (customer_id))
SELECT to_char(cohort, 'YYYY-MM'), month, count(DISTINCT customer_id),
    round(100.0 * count(DISTINCT customer_id) / first_value(count(DISTINCT customer_id)) OVER (PARTITION BY cohort ORDER BY month), 1)
FROM activity GROUP BY cohort, month ORDER BY 1, 2;
WITH gaps AS (SELECT *, placed - lag(placed) OVER (PARTITION BY customer_id ORDER BY placed) > '20 days' IS NOT FALSE AS fresh FROM orders),
sessions AS (SELECT *, sum(fresh::int) OVER (PARTITION BY customer_id ORDER BY placed) AS session FROM gaps)
SELECT customer_id, session, min(placed), max(placed) - min(placed) AS length, count(*) FROM sessions GROUP BY 1, 2;
SELECT min(id), max(id), status FROM (SELECT id, status, id - row_number() OVER (PARTITION BY status ORDER BY id) AS island FROM orders) s GROUP BY status, island;
SELECT date_trunc('month', placed)::date AS month, sum(total) AS revenue,
    round((sum(total) / nullif(lag(sum(total)) OVER (ORDER BY date_trunc('month', placed)::date), 0) - 1) * 100, 2) AS growth,
    sum(sum(total)) OVER (ORDER BY date_trunc('month', placed)::date ROWS UNBOUNDED PRECEDING) AS so_far
FROM orders WHERE status <> 'cancelled' GROUP BY month ORDER BY month;
SELECT customer_id, ntile(3) OVER (ORDER BY max(placed), customer_id) AS recency, ntile(3) OVER (ORDER BY count(*), customer_id) AS frequency, date '2024-05-01' - max(placed)::date AS days FROM orders GROUP BY 1;
SELECT a.product_id, b.product_id AS other, count(*), count(*)::float / (SELECT count(*) FROM orders) AS support FROM items a JOIN items b ON a.order_id = b.order_id AND a.product_id < b.product_id GROUP BY 1, 2;
SELECT width_bucket(total, 0, 100, 4) AS bucket, count(*), repeat('#', count(*)::int) AS bar FROM orders GROUP BY bucket ORDER BY bucket;
SELECT coalesce(category, '(none)') AS category, sum(CASE WHEN extract(month FROM placed) = 1 THEN quantity * price ELSE 0 END) AS jan, sum(quantity * price) FILTER (WHERE extract(month FROM placed) = 2) AS feb
FROM products p JOIN items i ON i.product_id = p.id JOIN orders o ON o.id = i.order_id GROUP BY category;
SELECT name, price, CASE WHEN sum(price) OVER (ORDER BY price DESC NULLS LAST, id) / sum(price) OVER () <= 0.8 THEN 'A' ELSE 'B' END AS class, round((price - avg(price) OVER ()) / stddev(price) OVER (), 3) AS z FROM products;
SELECT status, percentile_cont(0.5) WITHIN GROUP (ORDER BY shipped - placed) AS median, avg(shipped - placed), round(avg(extract(epoch FROM shipped - placed)) / 3600, 1) AS hours FROM orders GROUP BY 1;
SELECT day::date, coalesce(sum(total), 0), round(avg(coalesce(sum(total), 0)) OVER (ORDER BY day ROWS 2 PRECEDING), 2) FROM generate_series(date '2024-01-30', date '2024-02-02', interval '1 day') day LEFT JOIN orders ON placed >= day AND placed < day + interval '1 day' GROUP BY day;
SELECT split_part(email, '@', 2) AS domain, count(*), string_agg(initcap(left(name, 2)), ', ' ORDER BY id), bool_or(vip) FROM customers WHERE email ~* '\.(com|org)$' GROUP BY domain HAVING count(*) >= 1;
SELECT id, max(total) OVER (PARTITION BY run) FROM (SELECT id, total, count(total) OVER (ORDER BY id) AS run FROM orders) s;
SELECT CASE WHEN grouping(country) = 1 THEN 'Total' ELSE coalesce(country, '?') END AS country, to_char(sum(total), 'FM999,990.00') FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY ROLLUP (c.country) ORDER BY grouping(country), 1;
SELECT tag, count(*), array_agg(name ORDER BY place, name) FROM products CROSS JOIN LATERAL unnest(tags) WITH ORDINALITY x (tag, place) GROUP BY tag;
SELECT name, (specs ->> 'watts')::int AS watts, specs #>> '{size,ml}', jsonb_array_length(coalesce(specs -> 'colours', '[]')) FROM products WHERE specs ? 'watts' OR specs @> '{"colours": ["blue"]}';
SELECT key, value FROM customers c, jsonb_each_text(to_jsonb(c) - 'id') WHERE id = 3;
SELECT count(*) AS all_orders, count(shipped) * 100 / count(*) || '%' AS shipped, count(DISTINCT customer_id) FILTER (WHERE total > (SELECT avg(total) FROM orders)) AS big FROM orders;
SELECT o.id, before.id AS previous FROM orders o LEFT JOIN orders before ON before.customer_id = o.customer_id AND before.placed = (SELECT max(placed) FROM orders x WHERE x.customer_id = o.customer_id AND x.placed < o.placed);
SELECT o.id FROM orders o LEFT JOIN orders later ON later.customer_id = o.customer_id AND (later.placed, later.id) > (o.placed, o.id) WHERE later.id IS NULL;
SELECT 'orders' AS step, count(*), 1 AS place FROM orders UNION ALL SELECT 'paid', count(*), 2 FROM paid UNION ALL SELECT 'shipped', count(shipped), 3 FROM orders ORDER BY place;
SELECT to_char(placed, 'Dy') AS day, extract(isodow FROM placed) AS n, date_part('hour', placed)::int / 6 AS quarter, count(*) FROM orders GROUP BY 1, 2, 3;
SELECT at, sum(sum(change)) OVER (ORDER BY at) AS open FROM orders, LATERAL (VALUES (placed::timestamptz, 1), (shipped, -1)) e (at, change) WHERE at IS NOT NULL GROUP BY at;
SELECT round(corr(price, weight)::numeric, 6), round(regr_slope(price, weight)::numeric, 6), round(exp(avg(ln(price))), 4), sum(price * weight) / sum(weight) FROM products;
SELECT c.name FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY c.id HAVING sum(total) >= ALL (SELECT coalesce(sum(total), 0) FROM orders GROUP BY customer_id);
SELECT lower(word), count(*) FROM products, regexp_split_to_table(name, '\s+') word GROUP BY 1;
SELECT id, (regexp_match(email, '^(\w+)@(.+)$'))[2], (string_to_array(name, ' '))[array_length(string_to_array(name, ' '), 1)] FROM customers;
