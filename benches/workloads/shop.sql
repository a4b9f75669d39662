-- Loads a shop's tables, changes them under indexes and a trigger, and runs its reports.

PRAGMA temp_store = MEMORY;

CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT UNIQUE, region TEXT, refunded INTEGER);
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, day TEXT, cents INTEGER, details TEXT);
CREATE INDEX orders_by_customer ON orders(customer, day);
CREATE TRIGGER refund AFTER DELETE ON orders BEGIN
  UPDATE customers SET refunded = refunded + old.cents WHERE id = old.customer;
END;

CREATE TABLE numbers AS
WITH RECURSIVE sequence(n, noise) AS (
  VALUES (1, 48271)
  UNION ALL SELECT n + 1, noise * 48271 % 2147483647 FROM sequence WHERE n < 150000
)
SELECT * FROM sequence;

BEGIN;
INSERT INTO customers
SELECT n, printf('customer-%x', noise), 'region-' || (noise % 40), 0 FROM numbers WHERE n <= 20000;
INSERT INTO orders
SELECT n, 1 + noise % 20000, date('2020-01-01', '+' || (noise % 1461) || ' days'), noise % 49999,
       json_object('product', 'item-' || (noise % 997), 'quantity', 1 + noise % 7)
FROM numbers;
COMMIT;

CREATE INDEX orders_by_day ON orders(day);
UPDATE orders SET cents = cents * 9 / 10, day = date(day, '+1 day') WHERE id % 5 = 0;
DELETE FROM orders WHERE id % 11 = 0;

SELECT region, count(*), sum(cents), count(DISTINCT customer)
FROM orders JOIN customers ON customers.id = customer GROUP BY region ORDER BY region;

SELECT details ->> 'product' AS product, sum(details ->> 'quantity') AS sold
FROM orders GROUP BY product ORDER BY sold DESC, product LIMIT 20;

SELECT customer, max(spent) AS peak FROM (
  SELECT customer, sum(cents) OVER (PARTITION BY customer ORDER BY day, id ROWS 2 PRECEDING) AS spent
  FROM orders
) GROUP BY customer ORDER BY peak DESC, customer LIMIT 20;

SELECT name, refunded, (SELECT max(day) FROM orders WHERE customer = customers.id)
FROM customers WHERE name LIKE '%a%b%' ORDER BY refunded DESC, name LIMIT 20;

PRAGMA integrity_check;
