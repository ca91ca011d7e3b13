import { expect, test } from 'vitest';
import { folder, jsonLines, project, until } from '../../support/folder.js';

test('two schedules never run one step at once', async () => {
  const place = folder({
    ...project({
      a: { sql: 'select 1', schedule: '* * * * * *' },
      b: { sql: 'select 2', schedule: '* * * * * *' },
      slow: { code: 'slow.ts', after: ['a', 'b'] },
    }),
    'slow.ts': `import { appendFileSync } from 'node:fs'; import { exporter } from 'rowsmith';
      export default exporter(async () => {
        appendFileSync('log', '1\\n');
        await new Promise((resolve) => setTimeout(resolve, 1200));
        appendFileSync('log', '0\\n');
      });`,
  });
  place.start('run', '--follow');
  await until(() => place.has('log') && place.read('log').length >= 16);
  expect(jsonLines(place.read('log')).slice(0, 8)).toEqual([1, 0, 1, 0, 1, 0, 1, 0]);
});
