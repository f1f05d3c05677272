{{ latest('stg_sales') }}
