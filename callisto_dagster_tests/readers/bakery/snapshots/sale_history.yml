snapshots:
  - name: sale_history
    relation: ref('stg_sales')
    config:
      schema: history
      unique_key: sale_id
      strategy: timestamp
      updated_at: sold_at
      hard_deletes: new_record
      snapshot_meta_column_names: {dbt_valid_to: valid_until}
