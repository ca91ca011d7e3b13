# yaml-language-server: $schema=.rowsmith/schema.json
name: service
warehouse: ${WAREHOUSE_URL:-warehouse.duckdb}

steps:
  products: { read: data/products.csv }
  keep_products: { load: app.product, from: products }

  # If your service writes its orders to PostgreSQL itself, these two become
  #   orders: { external: app.purchase }
  orders: { read: data/orders/*.csv, only_new: true, settle: 0s, interval: 100ms }
  keep_orders: { load: app.purchase, from: orders, key: id }

  revenue:
    into: dash.revenue
    lag: 100ms
    model: |
      select product.name, count(*) as orders, sum(quantity * price) as revenue
      from app.purchase
      join app.product on product.id = purchase.product
      group by product.name
