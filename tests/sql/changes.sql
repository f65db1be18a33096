DELETE FROM t WHERE a = 1;
INSERT INTO u VALUES (3, 5, 's'), (1, NULL, 'o');
DELETE FROM u WHERE a IS NULL OR b = 21;
UPDATE orders SET customer_id = 4, total = total + 1 WHERE id IN (11, 16);
DELETE FROM items WHERE product_id = 4;
UPDATE customers SET referrer = 2, country = 'SE' WHERE id = 4;
UPDATE products SET tags = tags || 'new'::text, specs = '{"watts": 5}' WHERE id IN (2, 5);
DELETE FROM edges WHERE source = 3 AND target = 1;
