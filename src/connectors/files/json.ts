import { buffer, text } from 'node:stream/consumers';
import { findColumn } from '../../engine/frame/match-columns.js';
import type { Relation } from '../../engine/frame/relation.js';
import { jsonRelation } from '../../engine/json/columns.js';
import { type InvalidRecord, JsonSurvey, lineBlocks } from '../../engine/json/infer.js';
import { isObject, membersOf } from '../../engine/json/path.js';
import { RecordSplitter } from '../../engine/json/record-splitter.js';
import { quoteNonFinite } from '../../engine/json/text.js';
import { TEXT } from '../../engine/types/rules.js';
import { markedEncoding, refuseUnmarkedUtf16 } from '../../support/decode.js';
import { DataError } from '../../support/errors.js';
import { counted, suggest } from '../../support/messages.js';
import { withPauses } from '../../support/pause.js';
import { warn } from '../../support/scope.js';
import { withFileColumn } from './file-column.js';
import { DocumentSplitter, documentsAsLines } from './json-documents.js';
import { declaredProfiles, placed, type ReadRequest, type Reject, setAside } from './options.js';
import { JoinedCopy, mayJoin, smallContent } from './small-files.js';
import { bytesOf, firstBytes, type SourceFile, spool, textOf } from './source.js';

/** Reads JSON lines, an array of objects, or objects one after another. */
export async function readJson(sources: readonly SourceFile[], request: ReadRequest): Promise<Relation> {
  const survey = new JsonSurvey({ declared: declaredProfiles(request), nonFinite: true });
  const reported = new Set<string>();
  const reject: ReadRequest['reject'] =
    request.reject &&
    ((record) => {
      reported.add(placeOf(record));
      request.reject?.(record);
    });
  const files = await surveyAll(sources, survey, { ...request, reject });

  const shapes = survey.shape.members ?? new Map();
  const respelled = withOwnSpelling(request, [...shapes.keys()], reported);
  if (respelled) return readJson(sources, respelled);
  for (const name of survey.records > 0 ? survey.declared.keys() : []) {
    if (!shapes.has(name))
      warn(`no record has the declared column "${name}", so it is null. ${suggest(name, shapes.keys())}`);
  }
  const stayText = (request.textColumns ?? []).filter((name) => shapes.get(name)?.isNested === false);
  if (survey.records === 1 && request.records === undefined && request.format === 'json')
    await hintAtRecords(files, sources);
  const relation = jsonRelation(files, survey, {
    fileColumn: request.fileColumn,
    times: request.inferTypes,
    types: new Map(stayText.map((name) => [name, TEXT])),
  });
  return withFileColumn(relation, request);
}

/** Returns files of just the usable records, one on a line. */
async function surveyAll(
  sources: readonly SourceFile[],
  survey: JsonSurvey,
  request: ReadRequest,
): Promise<SourceFile[]> {
  const files: SourceFile[] = [];
  let joined: JoinedCopy | undefined;
  for await (const source of withPauses(sources)) {
    const content = mayJoin(sources, request) ? smallContent(source) : undefined;
    if (content) {
      joined ??= new JoinedCopy(source.label);
      if (files.at(-1) !== joined.file) files.push(joined.file);
      joined.append(await surveySmall(source, content, survey, request));
    } else {
      joined?.flush();
      joined = undefined;
      files.push({ ...(await surveyJson(source, survey, request)), name: source.name ?? source.label });
    }
  }
  joined?.flush();
  return files;
}

/** As `surveyJson`, but in memory unless the file needs decoding or an option edits it. */
async function surveySmall(
  source: SourceFile,
  content: Buffer,
  survey: JsonSurvey,
  request: ReadRequest,
): Promise<Buffer> {
  const start = content.toString('latin1');
  const isEdited = request.records !== undefined || request.nullValues?.length || /\r(?!\n)/.test(start);
  if (isEdited || encodingOf(source, content, request))
    return withLastNewline(await buffer(bytesOf(await surveyJson(source, survey, request))));

  const splitter = spansLines(start, request) ? new DocumentSplitter(source.label) : undefined;
  const lines = withLastNewline(splitter?.write(content) ?? content);
  splitter?.end();
  const lineOf = (line: number): number => splitter?.startLines[line - 1] ?? line;
  const rejected = new Set<number>();
  try {
    survey.line = 1;
    survey.scanLines(lines, settingAside(source, request, lineOf, rejected));
  } catch (error) {
    throw placed(error, source, lineOf(survey.line));
  }
  const edit = finalEdit(survey, rejected);
  return edit ? Buffer.from(edit(lines.toString('latin1')), 'latin1') : lines;
}

function withLastNewline(bytes: Buffer): Buffer {
  return bytes.at(-1) === 10 ? bytes : Buffer.concat([bytes, Buffer.from('\n')]);
}

function settingAside(
  source: SourceFile,
  request: ReadRequest,
  lineOf: (line: number) => number,
  rejected: Set<number>,
): (misfit: InvalidRecord) => void {
  return (misfit) => {
    setAside(request, source, { ...misfit, line: lineOf(misfit.line) });
    rejected.add(misfit.line);
  };
}

/** What DuckDB needs done to surveyed lines, if anything. It must get each line once, in order. */
function finalEdit(
  { hasNonFinite }: JsonSurvey,
  rejected: ReadonlySet<number>,
): ((lines: string) => string) | undefined {
  if (rejected.size === 0) return hasNonFinite ? quoteNonFinite : undefined;
  let line = 0;
  return (lines) => {
    const kept = lines.replace(/[^\n]*\n/g, (text) => (rejected.has(++line) ? '' : text));
    return hasNonFinite ? quoteNonFinite(kept) : kept;
  };
}

/** A file of one object that holds a list of others is most often a wrapper around the rows. */
async function hintAtRecords([file]: readonly SourceFile[], [source, ...others]: readonly SourceFile[]): Promise<void> {
  if (!file || others.length > 0) return;
  const members = membersOf(JSON.parse(await text(bytesOf(file))));
  const [path, rows] =
    members.find(([, value]) => Array.isArray(value) && value.length > 0 && value.every(isObject)) ?? [];
  if (path)
    warn(
      `${source?.label} is one object, and so one row; for the ${counted((rows as object[]).length, 'row')} in it, set records to ${path}, or to $ to keep it whole`,
    );
}

async function* recordsAsLines(file: SourceFile, splitter: RecordSplitter): AsyncGenerator<Buffer> {
  for await (const chunk of bytesOf(file)) yield splitter.write(chunk as Buffer);
  splitter.end();
}

const placeOf = ({ file, line }: Reject): string => `${file}:${line}`;

/** Keys are known only after a survey, so a column that is declared in another letter case needs a second survey. */
function withOwnSpelling(request: ReadRequest, keys: string[], reported: ReadonlySet<string>): ReadRequest | undefined {
  const named = keys.map((name) => ({ name }));
  const { columns: declared = {}, reject } = request;
  const columns = Object.entries(declared).map(
    ([name, type]) => [findColumn(named, name)?.name ?? name, type] as const,
  );
  if (columns.every(([name]) => Object.hasOwn(declared, name))) return undefined;
  return {
    ...request,
    columns: Object.fromEntries(columns),
    reject: reject && ((record) => (reported.has(placeOf(record)) ? undefined : reject(record))),
  };
}

/** Surveys one source, and returns a file of just its usable records, one on a line. */
async function surveyJson(source: SourceFile, survey: JsonSurvey, request: ReadRequest): Promise<SourceFile> {
  let lineOf = (line: number): number => line;
  try {
    let file = source;
    const start = await firstBytes(file);
    const encoding = encodingOf(source, start, request);
    if (encoding) file = await spool(textOf(file, encoding), source.label);
    const head = async (): Promise<string> => (file === source ? start : await firstBytes(file)).toString('latin1');
    if (/\r[^\n]/.test(await head())) file = await spool(withLineFeeds(file), source.label);
    if (request.records !== undefined) {
      const splitter = new RecordSplitter(request.records);
      lineOf = () => splitter.line;
      file = await spool(recordsAsLines(file, splitter), source.label);
      lineOf = (line) => splitter.startLines[line - 1] ?? line;
    } else if (spansLines(await head(), request)) {
      const startLines: number[] = [];
      file = await spool(documentsAsLines(file, startLines), source.label);
      lineOf = (line) => startLines[line - 1] ?? line;
    }
    if (request.nullValues?.length) file = await edited(file, nulling(request.nullValues));
    const rejected = new Set<number>();
    const bytes = file.gzip ? bytesOf(file) : survey.scanInParallel(file.path);
    await survey.scan(bytes, settingAside(source, request, lineOf, rejected));
    const edit = finalEdit(survey, rejected);
    return edit ? await edited(file, edit) : file;
  } catch (error) {
    throw placed(error, source, error instanceof DataError ? lineOf(survey.line) : undefined);
  }
}

/** Undefined for plain UTF-8. */
function encodingOf({ label }: SourceFile, start: Buffer, { encoding }: ReadRequest): string | undefined {
  if (!encoding) refuseUnmarkedUtf16(start, label);
  return markedEncoding(start) ?? encoding;
}

/** In a file named as JSON lines, a first line that is cut short is a broken record, not the start of a document. */
function spansLines(start: string, { format }: ReadRequest): boolean {
  const [firstLine = ''] = start.trimStart().split('\n', 1);
  if (firstLine.startsWith('[')) return true;
  return format === 'jsonl'
    ? firstLine.trim() === '{'
    : firstLine.startsWith('{') && !firstLine.trimEnd().endsWith('}');
}

/** A copy of a file. `edit` gets whole lines, as Latin-1. */
function edited(file: SourceFile, edit: (lines: string) => string): Promise<SourceFile> {
  async function* blocks(): AsyncGenerator<Buffer> {
    for await (const block of lineBlocks(bytesOf(file))) yield Buffer.from(edit(block.toString('latin1')), 'latin1');
  }
  return spool(blocks(), file.label);
}

/** Turns CR and CRLF into LF. That is safe because a JSON string cannot hold a raw CR. */
async function* withLineFeeds(file: SourceFile): AsyncGenerator<Buffer> {
  let isAfterReturn = false;
  for await (const chunk of bytesOf(file)) {
    const text = (chunk as Buffer).toString('latin1');
    const fresh = isAfterReturn ? text.replace(/^\n/, '') : text;
    isAfterReturn = text.endsWith('\r');
    yield Buffer.from(fresh.replace(/\r\n?/g, '\n'), 'latin1');
  }
}

/** A string with the colon that makes it a key, or a bare value. A broken string ends with its line. */
const SCALAR = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"?(?:[ \t]*:)?|[^\s"{}[\],:]+/g;

/** An edit that turns these values into null at any depth, whether they are quoted or not. */
function nulling(values: readonly string[]): (lines: string) => string {
  const escaped = (text: string): string =>
    text.replace(/[^\0-\x7f]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
  const spellings = values.flatMap((value) => {
    const quoted = JSON.stringify(value);
    return [value, quoted, escaped(quoted)].flatMap((text) => [text, text.replaceAll('/', '\\/')]);
  });
  const tokens = new Set(spellings.map((text) => Buffer.from(text).toString('latin1')));
  return (lines) => lines.replace(SCALAR, (token) => (tokens.has(token) ? 'null' : token));
}
