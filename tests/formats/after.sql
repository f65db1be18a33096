-- What is done once the stored directory is opened. It must reach the state of every view.

INSERT INTO customer VALUES (5, 'Barbara', 3, 'high');
UPDATE customer SET name = 'Anita', boss = 4 WHERE id = 2;
DELETE FROM customer WHERE id = 3;
DELETE FROM sale WHERE id IN (6, 7, 13);
INSERT INTO sale (id, customer, amount, weight, tags) VALUES (-1, 5, 100, 0.25, '{new}'), (-2, 1, 0.5, 9, NULL);
INSERT INTO typed (b, s, r, n, c, y, d, t, z, i, u, j, jb, a) SELECT b, s, r, n, c, y, d, t, z, i, u, j, jb, a FROM typed;
DELETE FROM wide WHERE id % 50 = 49;
INSERT INTO wide VALUES (-2, 'y');
INSERT INTO journal VALUES (5);
INSERT INTO shop.note VALUES (nextval('shop.ticket'), 'second');
INSERT INTO sale (customer, amount) VALUES (2, 3);
INSERT INTO click VALUES (1, 60, '2030-01-01 12:03:50'), (2, 61, '2030-01-01 12:04:10');
INSERT INTO pay VALUES (1, '2030-01-01 12:04')

CALL tidewell.advance_watermark('click', '2030-01-01 13:00');
CALL tidewell.advance_watermark('pay', '2030-01-01 13:00');
CALL tidewell.advance_watermark('rate', '2030-01-01 13:00')

START JOB waiting

FLUSH
