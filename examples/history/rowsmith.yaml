# Nested JSON to tables that keep every version.
#
#   rowsmith run
#   rowsmith run --var day=2-friday
#   rowsmith sql "select __start, __end, title, replacement_cost from library.inventory__t__ order by id, __start"
#   rowsmith sql "select * from report.tag_counts"
name: history
warehouse: ${WAREHOUSE_URL:-warehouse.duckdb}
vars: { day: 1-monday }
steps:
  records:
    read: data/${vars.day}.jsonl
  inventory:
    load: library.inventory
    from: records
    mode: history
    key: id
    updated_at: updated
    mappings:
      jsondata:
        $: t
        $.metadata: metadata
        $.tags: tags
        $.tags.tagList: taglist
        $.identifiers: identifiers
  reports:
    derive: sql
    schema: report
