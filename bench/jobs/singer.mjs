import { generated, rowsmith, run } from '../support.mjs';

const PARSE = `
  const lines = require('node:readline').createInterface({ input: require('node:fs').createReadStream(process.argv[1]) });
  lines.on('line', (line) => JSON.parse(line));`;

export default function singer({ rows = 1_000_000 }) {
  const input = generated(`messages-${rows}.jsonl`, 'make-messages.mjs', (path) => [rows, path]);
  const check = (folder) => {
    const { n } = JSON.parse(run(rowsmith('sql', 'select count(*) n from tap.events', '--json'), folder));
    if (n !== rows) throw new Error(`the table has ${n} rows, not ${rows}`);
  };
  return {
    title: `${rows} Singer records merged into a table`,
    contenders: [
      { name: 'JSON.parse', command: [process.execPath, '-e', PARSE, input] },
      {
        name: 'rowsmith',
        command: rowsmith('load', input, '--input-format', 'singer', '--into', 'tap'),
        check,
        limits: { ratio: 2, megabytes: 1000 },
      },
    ],
  };
}
