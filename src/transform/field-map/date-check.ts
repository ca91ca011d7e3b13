import { engine } from '../../engine/duckdb/session.js';
import { counted } from '../../support/messages.js';
import { warn } from '../../support/scope.js';
import { anyDate, type DateOrder, trimmed } from './cells.js';

/** A column's dates have the day first if some must, and none cannot. This warns of a mix, and of what is no date. */
export async function checkDates(label: string, rows: string, cell: string): Promise<DateOrder> {
  const [counts] = await engine.rows<Record<'unread' | 'dayFirst' | 'monthFirst' | 'either', number>>(`
    with spellings as (
      select ${trimmed('cell')} as text, uses
      from (select ${cell} as cell, count(*) as uses from (${rows}) group by all)
    ),
    readings as (
      select uses, ${anyDate('text')} as day,
        try_strptime(text, '%m/%d/%Y') as month_first, try_strptime(text, '%d/%m/%Y') as day_first
      from spellings
      where text is not null
    )
    select
      sum(if(day is null, uses, 0))::integer as unread,
      sum(if(day = day_first and month_first is null, uses, 0))::integer as "dayFirst",
      sum(if(day = month_first and day_first is null, uses, 0))::integer as "monthFirst",
      sum(if(day = month_first and day <> day_first, uses, 0))::integer as either
    from readings`);
  if (counts?.unread)
    warn(`${label}: no date could be read in ${counted(counts.unread, 'row')}; export dates as YYYY-MM-DD`);
  if (counts?.dayFirst && !counts.monthFirst) return 'day';
  if (counts?.dayFirst && counts.either) {
    const mixed = `has the day first in ${counted(counts.dayFirst, 'row')}, yet is read month first in ${counted(counts.either, 'row')}`;
    warn(`${label} ${mixed} that could be either; export dates as YYYY-MM-DD`);
  }
  return 'month';
}
