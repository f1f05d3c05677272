MODEL (name shop.history, kind SCD_TYPE_2_BY_TIME (unique_key buyer, valid_to_name ended));

SELECT buyer, weight, updated_at::TIMESTAMP FROM shop.buyers
