import type { Relation } from '../../engine/frame/relation.js';
import { MAX_RECORD_BYTES } from '../../engine/json/infer.js';
import { markedEncoding, refuseUnmarkedUtf16 } from '../../support/decode.js';
import { ConfigError, DataError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import { type Cells, readCells } from './csv/from-cells.js';
import { type Field, LineLayout } from './fixed-width-lines.js';
import { type ReadOptions, type ReadRequest, setAside } from './options.js';
import { firstBytes, type SourceFile, textOf } from './source.js';

/** A number is a width, and follows the field before it. `7-12` gives the first and last positions, from 1. */
export function fieldsOf(fields: ReadOptions['fields'] = {}): Field[] {
  const entries = Object.entries(fields);
  if (entries.length === 0)
    throw new ConfigError('a fixed-width file needs fields', {
      hint: 'Give each its width or positions, as in { id: 6, name: 7-26 }.',
    });
  // JavaScript puts such keys first, wherever they were written.
  if (entries.some(([name]) => /^\d+$/.test(name)) && entries.some(([, place]) => !String(place).includes('-')))
    throw new ConfigError('where a name is a number, every field needs its positions, as in 7-12');
  let end = 0;
  return entries.map(([name, place]) => {
    const [, first, last] = /^(\d+)(?: ?- ?(\d+))?$/.exec(String(place)) ?? [];
    const start = last ? Number(first) - 1 : end;
    end = last ? Number(last) : start + Number(first);
    if (start >= 0 && end > start) return { name, start, end };
    throw new ConfigError(`"${place}" is not a width, nor positions from 1 such as 7-12`);
  });
}

export function readFixedWidth(sources: readonly SourceFile[], request: ReadRequest): Promise<Relation> {
  const fields = fieldsOf(request.fields);
  const header = fields.map(({ name }) => name);
  return readCells(
    sources.map((source) => ({ source, header, rows: rowsOf(source, fields, request) })),
    request,
  );
}

async function* rowsOf(source: SourceFile, fields: readonly Field[], request: ReadRequest): AsyncGenerator<Cells[]> {
  const start = await firstBytes(source);
  if (!request.encoding) refuseUnmarkedUtf16(start, source.label);
  const encoding = request.encoding ?? markedEncoding(start) ?? 'UTF-8';
  // Positions may pick out part of a line, whereas widths describe all of it.
  const coversLine = Object.values(request.fields ?? {}).every((place) => !String(place).includes('-'));
  const layout = new LineLayout(fields, encoding, coversLine);
  for await (const lines of dataLines(source, encoding, request)) for (const { text } of lines) layout.survey(text);
  const unit = request.widthsIn ?? layout.unit;
  if (!unit)
    throw new DataError('its lines have letters of several bytes, and the widths could count bytes or characters', {
      place: { file: source.label },
      hint: 'Set widths_in to bytes or characters.',
    });
  let isFirst = request.headerRow === undefined && request.header !== false;
  for await (const lines of dataLines(source, encoding, request)) {
    const rows: Cells[] = [];
    for (const { line, text } of lines) {
      const { cells, fault, shortfall, remedy = 'Check fields, header_row and short_rows' } = layout.cut(text, unit);
      const isHeader = isFirst && fields.every(({ name }, index) => folded(name) === folded(cells[index] ?? ''));
      isFirst = false;
      if (isHeader) continue;
      const cause = fault ?? (request.shortRows === 'pad' ? undefined : shortfall);
      if (cause) setAside(request, source, { line, cause, record: text }, remedy);
      else rows.push({ line, cells });
    }
    yield rows;
  }
}

async function* dataLines(
  source: SourceFile,
  encoding: string,
  { headerRow = 0 }: ReadOptions,
): AsyncGenerator<{ line: number; text: string }[]> {
  let line = 0;
  for await (const texts of linesOf(source, encoding)) {
    const lines = texts.map((text) => ({ line: ++line, text }));
    // Old systems end a file with Ctrl-Z.
    yield lines.filter((one) => one.line > headerRow && !['', '\x1a'].includes(one.text.trim()));
  }
}

async function* linesOf(source: SourceFile, encoding: string): AsyncGenerator<string[]> {
  let rest = '';
  let lineEnd: RegExp | undefined;
  for await (const text of textOf(source, encoding)) {
    // Mainframes end lines with NEL. Among other line ends, it is more likely a misread `…`.
    lineEnd ??= text.includes('\x85') && !/[\r\n]/.test(text.trimEnd()) ? /\r\n|[\n\x85]/ : /\r\n|\n|\r(?!$)/;
    const lines = (rest + text).split(lineEnd);
    rest = lines.pop() ?? '';
    if (rest.length > MAX_RECORD_BYTES)
      throw new DataError(`${source.label} has a line longer than the limit of 64 MiB`);
    yield lines;
  }
  yield [rest.replace(/\r$|(?<=.)\cZ$/, '')];
}
