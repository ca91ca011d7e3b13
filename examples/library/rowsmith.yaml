# yaml-language-server: $schema=.rowsmith/schema.json
name: library
warehouse: ${WAREHOUSE_URL:-warehouse.duckdb}
vars:
  today: 2026-03-01

steps:
  patrons:
    read: data/patrons.csv
    expect: { unique: [id], not_null: [barcode] }

  loans:
    read: data/loans.jsonl

  overdue:
    sql: |
      select p.barcode, p.name, l.title, l.daily_fine, $today::date - l.due as days_late
      from loans l
      join patrons p on p.id = l.patron_id
      where l.returned is null and l.due < $today
      order by days_late desc

  notices:
    code: steps/notices.ts
    from: overdue

  keep:
    load: library.notice
    from: notices

  export:
    write: out/notices.csv
    from: notices
