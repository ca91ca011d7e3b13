import { DataError } from '../../engine/errors.js';
import { jsonRelation } from '../../engine/json/columns.js';
import { JsonSurvey, lineBlocks } from '../../engine/json/survey.js';
import type { Relation } from '../../engine/relation.js';
import { warn } from '../../engine/scope.js';
import { TEXT } from '../../engine/types.js';
import { suggest } from '../../engine/words.js';
import { documentsAsLines } from './json-documents.js';
import { declaredProfiles, placed, type ReadRequest, setAside } from './options.js';
import { bytesOf, firstBytes, type SourceFile, spool, textOf } from './source.js';

/** Reads JSON lines, an array of objects, or objects one after another. */
export async function readJson(sources: readonly SourceFile[], request: ReadRequest): Promise<Relation> {
  const survey = new JsonSurvey({ declared: declaredProfiles(request) });
  const files: SourceFile[] = [];
  for (const source of sources) files.push(await surveyJson(source, survey, request));

  const shapes = survey.shape.members ?? new Map();
  for (const name of survey.records > 0 ? survey.declared.keys() : []) {
    if (!shapes.has(name))
      warn(`no record has the declared column "${name}", so it is null. ${suggest(name, shapes.keys())}`);
  }
  const stayText = (request.textColumns ?? []).filter((name) => shapes.get(name)?.isNested === false);
  return jsonRelation(files, survey, {
    times: request.inferTypes,
    types: new Map(stayText.map((name) => [name, TEXT])),
  });
}

/** Surveys one source, and returns a file of just its usable records, one on a line. */
export async function surveyJson(source: SourceFile, survey: JsonSurvey, request: ReadRequest): Promise<SourceFile> {
  let lineOf = (line: number): number => line;
  try {
    let file = source;
    const start = (await firstBytes(file)).toString('latin1');
    const encoding = request.encoding ?? BYTE_ORDER_MARKS.find(([mark]) => start.startsWith(mark))?.[1];
    if (encoding) file = await spool(textOf(file, encoding), source.label);
    if (spansLines(encoding ? (await firstBytes(file)).toString('latin1') : start, request)) {
      const startLines: number[] = [];
      file = await spool(documentsAsLines(file, startLines), source.label);
      lineOf = (line) => startLines[line - 1] ?? line;
    }
    const rejected = new Set<number>();
    await survey.scan(file.gzip ? bytesOf(file) : survey.skim(file.path), (misfit) => {
      setAside(request, source, { ...misfit, line: lineOf(misfit.line) });
      rejected.add(misfit.line);
    });
    return rejected.size > 0 ? await spool(withoutLines(file, rejected), source.label) : file;
  } catch (error) {
    throw placed(error, source, error instanceof DataError ? lineOf(survey.line) : undefined);
  }
}

const BYTE_ORDER_MARKS = [
  ['\xef\xbb\xbf', 'utf-8'],
  ['\xff\xfe', 'utf-16'],
  ['\xfe\xff', 'utf-16'],
] as const;

/** In a file named as JSON lines, a first line that is cut short is a broken record, not the start of a document. */
function spansLines(start: string, { format }: ReadRequest): boolean {
  const [firstLine = ''] = start.trimStart().split('\n', 1);
  if (firstLine.startsWith('[')) return true;
  return format === 'jsonl'
    ? firstLine.trim() === '{'
    : firstLine.startsWith('{') && !firstLine.trimEnd().endsWith('}');
}

async function* withoutLines(file: SourceFile, unwanted: ReadonlySet<number>): AsyncGenerator<Buffer> {
  let line = 0;
  for await (const block of lineBlocks(bytesOf(file))) {
    const kept = block.toString('latin1').replace(/[^\n]*\n/g, (text) => (unwanted.has(++line) ? '' : text));
    yield Buffer.from(kept, 'latin1');
  }
}
