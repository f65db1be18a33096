INSERT INTO customers VALUES
    (1, 'Ada', 'GB', 'ada@example.com', '2023-01-15', true, NULL),
    (2, 'Björn', 'SE', 'bjorn@example.org', '2023-02-28', false, 1),
    (3, 'Chloé', 'FR', NULL, '2023-02-28', NULL, 1),
    (4, 'Dev Patel', 'GB', 'dev@example.com', '2024-02-29', false, 3),
    (5, 'Eun-ji', NULL, 'eunji@example.net', NULL, true, 4);
INSERT INTO products VALUES
    (1, 'Kettle', 'kitchen', 24.90, 1.25, '{steel,electric}', '{"watts": 2000, "colours": ["red", "white"]}'),
    (2, 'Mug', 'kitchen', 4.50, 0.25, '{ceramic}', '{"colours": ["blue"], "size": {"ml": 300}}'),
    (3, 'Lamp', 'living', 39.00, 2, '{electric,brass,sale}', '{"watts": 40}'),
    (4, 'Rug', 'living', 120.00, 8.5, '{}', '{}'),
    (5, 'Gift card', NULL, NULL, NULL, NULL, NULL);
INSERT INTO orders VALUES
    (10, 1, 'shipped', '2024-01-05 09:30', '2024-01-07 10:00+00', 33.90),
    (11, 1, 'paid', '2024-01-31 23:59:59', NULL, 120.00),
    (12, 2, 'shipped', '2024-02-01 00:00', '2024-02-01 18:30+01', 39.00),
    (13, 2, 'cancelled', '2024-02-14 12:00', NULL, 9.00),
    (14, 3, 'paid', '2024-02-14 12:45', NULL, 39.00),
    (15, 1, 'new', '2024-03-31 01:30', NULL, NULL),
    (16, NULL, 'paid', '2024-04-02 16:20', NULL, 4.50);
INSERT INTO items VALUES
    (10, 1, 1), (10, 2, 2), (11, 4, 1), (12, 3, 1), (13, 2, 2), (14, 3, 1), (16, 2, 1), (15, 5, 3);
INSERT INTO t VALUES
    (1, 10, 'x'), (1, 10, 'x'), (2, 20, 'y'), (2, NULL, 'z'), (3, 5, NULL), (NULL, 7, 'x'), (NULL, NULL, NULL);
INSERT INTO u VALUES (1, 10, 'p'), (2, 21, 'q'), (2, 20, 'q'), (4, NULL, 'r'), (NULL, 7, NULL);
INSERT INTO edges VALUES (1, 2, 5), (2, 3, 1), (3, 1, 2), (3, 4, 7), (5, 6, 1);
