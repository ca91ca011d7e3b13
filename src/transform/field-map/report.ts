import { counted } from '../../support/messages.js';
import type { EntityReport, MappingReport } from './deliver.js';
import type { EntityDiff, EntityQuality } from './quality-report.js';

/** Formats a mapping's report as text. */

const listed = (counts: Record<string, number>, note: (count: number) => string = () => ''): string =>
  Object.entries(counts)
    .map(([name, count]) => `${name} ${count}${note(count)}`)
    .join(', ');

function diffLines(diff: EntityDiff, rows: number): string[] {
  if (diff.oldRows === undefined) return ['NEW'];
  const by = diff.key.length > 0 ? diff.key.join(' + ') : 'whole rows';
  const changes = `${diff.added} added, ${diff.removed} removed, ${diff.changed} changed`;
  return [
    `${diff.oldRows} -> ${rows} rows: ${changes} (by ${by})`,
    diff.changed > 0 && `changed cells: ${listed(diff.changedColumns)}`,
    diff.addedColumns.length > 0 && `added columns: ${diff.addedColumns.join(', ')}`,
    diff.removedColumns.length > 0 && `removed columns: ${diff.removedColumns.join(', ')}`,
  ].filter((line) => line !== false);
}

function qualityLines({ key, duplicates, blanks }: EntityQuality, rows: number): string[] {
  const note = (count: number): string => (count * 2 > rows ? ' (over 50%)' : '');
  return [
    Object.keys(blanks).length > 0 ? `blanks: ${listed(blanks, note)}` : 'no blanks',
    ...(duplicates > 0 ? [`${counted(duplicates, 'row')} share their ${key.join(' + ')}`] : []),
  ];
}

function entityLines({ name, rows, columns, diff, quality }: EntityReport, showsColumns: boolean): string[] {
  const details = [
    ...(showsColumns ? [`columns: ${columns.join(', ')}`] : []),
    ...(diff ? diffLines(diff, rows) : []),
    ...(quality && rows > 0 ? qualityLines(quality, rows) : []),
  ];
  return [`${name}: ${rows > 0 ? counted(rows, 'row') : 'no rows, so no file'}`, ...details.map((line) => `  ${line}`)];
}

export function reportLines({ entities, files, findings }: MappingReport): string[] {
  return [...entities.flatMap((entity) => entityLines(entity, files.length === 0)), ...findings];
}
