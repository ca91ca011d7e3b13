import { hasRows, rowsmith, shapedFile } from '../support.mjs';

const PARSE = `
  const { default: read } = await import(${JSON.stringify(import.meta.resolve('read-excel-file/node'))});
  await read(process.argv[1]);`;

export default function sheet({ rows = 200_000 }) {
  const input = shapedFile('xlsx', 'sheet.xlsx', rows / 200_000);
  return {
    title: `a sheet of ${rows} rows`,
    contenders: [
      { name: 'parser alone', command: [process.execPath, '--input-type=module', '-e', PARSE, input] },
      {
        name: 'rowsmith',
        command: rowsmith('load', input, '--into', 's.t'),
        check: hasRows('s.t', rows),
        limits: { ratio: 1.5 },
      },
    ],
  };
}
