// make-messages.mjs ROWS OUT_FILE: a Singer sync of one stream, spaced as Python's taps write it.
import { appendFileSync, writeFileSync } from 'node:fs';

const [rows, path] = [Number(process.argv[2]), process.argv[3]];
const nullable = (type, more) => ({ type: ['null', type], ...more });
const properties = {
  id: { type: 'integer' },
  campaign: nullable('string'),
  email: nullable('string'),
  impressions: nullable('integer'),
  cost: nullable('number'),
  active: nullable('boolean'),
  seen_at: nullable('string', { format: 'date-time' }),
  tags: nullable('array'),
};

function lineFor(id) {
  const mixed = Math.imul(id + 1, 2654435761) >>> 0;
  const seen = new Date(1_700_000_000_000 + mixed).toISOString();
  const record = `{"id": ${id}, "campaign": "campaign ${mixed % 977}", "email": "user${mixed}@example.com", "impressions": ${mixed % 100_000}, "cost": ${(mixed % 99_999) / 100}, "active": ${mixed % 3 === 0}, "seen_at": "${seen}", "tags": ["t${mixed % 7}", "t${mixed % 11}"]}`;
  return `{"type": "RECORD", "stream": "events", "record": ${record}, "time_extracted": "${seen}"}\n`;
}

writeFileSync(
  path,
  `${JSON.stringify({ type: 'SCHEMA', stream: 'events', schema: { properties }, key_properties: ['id'] })}\n`,
);
for (let start = 0; start < rows; start += 10_000) {
  const lines = Array.from({ length: Math.min(10_000, rows - start) }, (_, index) => lineFor(start + index));
  appendFileSync(path, `${lines.join('')}{"type": "STATE", "value": {"bookmarks": {"events": {"id": ${start}}}}}\n`);
}
