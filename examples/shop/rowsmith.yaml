# yaml-language-server: $schema=.rowsmith/schema.json
name: shop
warehouse: ${WAREHOUSE_URL:-warehouse.duckdb}

steps:
  customers: { read: data/customers.csv }
  orders: { read: data/orders.csv }
  payments: { read: data/payments.csv }

  keep_customers: { load: raw.customers, from: customers, mode: merge, key: id }
  keep_orders: { load: raw.orders, from: orders, mode: merge, key: id }
  keep_payments: { load: raw.payments, from: payments, mode: merge, key: id }

  models:
    models: models
    defaults:
      staging: { materialize: view }
