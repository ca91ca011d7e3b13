returns_do_not_count:
  step: report.revenue
  given:
    raw.orders:
      - { id: 1, ordered_on: 2026-01-01, status: Shipped }
      - { id: 2, ordered_on: 2026-01-01, status: returned }
    raw.payments: |
      order_id,cents
      1,510
      2,200
  want: [{ day: 2026-01-01, orders: 1, total: 5.10 }]
