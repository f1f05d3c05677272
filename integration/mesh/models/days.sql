MODEL (name shop.days, kind FULL);

WITH spine AS (@DATE_SPINE('day', '2024-01-01', '2024-01-03')) SELECT date_day::DATE FROM spine
