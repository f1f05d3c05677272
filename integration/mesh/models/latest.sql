MODEL (name shop.latest, kind FULL, columns (id INT, buyer TEXT));

WITH kept AS (@DEDUPLICATE(raw.orders, [buyer], ['placed DESC'])) SELECT id, buyer, cents FROM kept
