MODEL (
  name raw.orders,
  kind SEED (path '$root/seeds/orders.csv'),
  columns (id INT, buyer TEXT, cents INT, tax INT, status TEXT, placed DATE)
);
