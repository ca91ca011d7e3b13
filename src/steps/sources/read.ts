import { z } from 'zod';
import { findFiles } from '../../connectors/files/find.js';
import { FILE_FORMATS, formatOfPath, type ReadOptions, type ReadRequest } from '../../connectors/files/options.js';
import { readSources } from '../../connectors/files/read.js';
import { matchingPaths } from '../../connectors/files/source.js';
import { isHttp, parseHttpUrl } from '../../connectors/http/location.js';
import { checkLocation, isRemote } from '../../connectors/remote/remote.js';
import type { Relation } from '../../engine/frame/relation.js';
import { dateFormat } from '../../engine/inference/dates.js';
import { declaredType } from '../../engine/types/rules.js';
import { checkedBy, columnName, duration, listOf, text } from '../../project/option-types.js';
import { ANY_INPUTS, NETWORK_RETRY, NO_INPUTS } from '../../run/graph/action.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { OptionError, stepKind } from '../../run/graph/step-kind.js';
import { DataError } from '../../support/errors.js';
import { redact } from '../../support/secrets.js';
import { rejectOptions, withRejects } from '../shared/rejects.js';
import { lastSchema, widenToLast } from '../shared/schema-drift.js';
import { readAsBefore } from './read-as-before.js';
import { joinParts, readingParts } from './read-parts.js';
import { readingEachOnce } from './repeated-files.js';

export const delimiter = z.string().regex(/^([^"\r\n\w]|tab|\\t)$/, 'expected one punctuation character, or tab');

export const read = stepKind({
  name: 'read',
  traits: { origin: 'files' },
  options: z.object({
    read: text.describe('A file, a glob, an http(s), s3 or sftp URL, or - for standard input.'),
    format: z.enum(FILE_FORMATS).optional().describe("The file's format; from its extension unless set."),
    columns: z.record(z.string(), checkedBy(declaredType)).optional().describe('Declared types, by column.'),
    delimiter: delimiter.optional().describe('What separates the cells, such as ; or tab; detected unless set.'),
    quote: z
      .string()
      .regex(/^(["'`~^]|none)$/, `expected ", ' or none`)
      .optional()
      .describe('The mark around a cell that holds delimiters, or none; " unless set.'),
    encoding: text
      .optional()
      .describe("The file's encoding, such as windows-1252. Unless set, UTF-8; for CSV, also windows-1252."),
    header: z
      .union([z.boolean(), z.array(columnName).min(1)])
      .optional()
      .describe('For a file without a header row: the column names, or false to number them.'),
    headerRow: z.int().min(1).optional().describe("The line, or the sheet's row, that holds the header."),
    sheet: z
      .union([text, z.int().min(1)])
      .optional()
      .describe('The sheet of a workbook: its name, or its number from 1.'),
    dateFormat: checkedBy(dateFormat).optional().describe('How dates are written, such as DD/MM/YYYY.'),
    decimal: z.enum(['.', ',']).optional().describe('The decimal mark.'),
    shortRows: z
      .enum(['fail', 'pad'])
      .optional()
      .describe('For a row with too few cells. With pad, the missing ones are null.'),
    longRows: z
      .enum(['fail', 'join'])
      .optional()
      .describe('For a row with too many cells. With join, the extra ones go into the last column.'),
    nullValues: z
      .array(z.union([z.string(), z.int()]).transform(String))
      .optional()
      .describe('Texts that stand for null, such as n/a.'),
    emptyRows: z
      .enum(['skip', 'keep', 'end'])
      .optional()
      .describe('For a row with no value at all. With end, the table ends at the first.'),
    totalRows: z.enum(['skip', 'keep']).optional().describe('For rows of totals and subtotals.'),
    footerRows: z.enum(['skip', 'keep']).optional().describe('For notes below the table, such as Page 1 of 1.'),
    unitsRow: z.enum(['skip', 'keep']).optional().describe('For a row of units, or a second header, below the header.'),
    mergedCells: z
      .enum(['repeat', 'first'])
      .optional()
      .describe('Which rows get the value of a cell that is merged over several.'),
    formulaZeros: z
      .enum(['fail', 'keep'])
      .optional()
      .describe("For a formula's result of 0 in a workbook that asks to be calculated."),
    inferTypes: z.boolean().optional().describe('False leaves undeclared columns as text.'),
    records: text.optional().describe('Where the rows are: a path such as $.data in JSON, or an element in XML.'),
    lists: listOf(text).optional().describe('XML elements to read as lists even if they never repeat.'),
    fields: z
      .record(z.string(), z.union([z.int(), text]))
      .optional()
      .describe("For fixed-width text: each column's width, or its positions as in 7-12."),
    widthsIn: z.enum(['characters', 'bytes']).optional().describe('What the numbers in fields count.'),
    members: text.optional().describe('A glob for the files to read from a zip archive.'),
    fileColumn: columnName.optional().describe("A column to add, with the name of each row's file."),
    onlyNew: z.boolean().optional().describe('Read only the files that earlier runs have not loaded.'),
    settle: duration
      .optional()
      .describe('With only_new, how long a file must be unchanged before it is read; 1s unless set.'),
    interval: duration
      .optional()
      .describe('With only_new under --follow, how often to look for new files; 1s, or 30s for a URL, unless set.'),
    fanOut: z.int().min(2).max(200).optional().describe('Read the files in this many tasks, for several workers.'),
    ...rejectOptions,
  }),
  async prepare({ read: pattern, fanOut, onlyNew, settle, interval, ...options }, site) {
    if (isHttp(pattern)) parseHttpUrl(pattern);
    else checkLocation(pattern);
    if (options.fields || options.format === 'fixed') await checkFields(options);
    const isPiped = pattern === '-';
    const isLocal = !isPiped && !isRemote(pattern) && !isHttp(pattern);
    if (onlyNew) {
      if (isPiped) throw new OptionError(['onlyNew'], 'standard input has no name to be known by');
      if (fanOut) throw new OptionError(['fanOut'], 'new files commit with their position, in one task');
      const { newFilesStream } = await import('./read-new-files.js');
      return newFilesStream(pattern, site.directory, options, { settle, interval });
    }
    if (settle !== undefined || interval !== undefined)
      throw new OptionError([settle === undefined ? 'interval' : 'settle'], 'it has an effect only with only_new');
    if (fanOut && isPiped) throw new OptionError(['fanOut'], 'standard input cannot be read in parts');
    const files = (): Promise<string[]> | string[] => (isLocal ? matchingPaths(pattern, site.directory) : []);
    const reading = (context: RunContext, work: (request: ReadRequest) => Promise<Relation>): Promise<Relation> =>
      withRejects(context, options, (reject) => work({ ...options, reject }));
    const retry = isRemote(pattern) ? NETWORK_RETRY : undefined;
    const parts = fanOut ? readingParts(site.name, pattern, fanOut, reading, { files, retry, options }) : undefined;
    return {
      role: 'compute',
      // Not lazy if declared types must be checked on every row, or if the data would be fetched twice.
      lazy: parts !== undefined || (isLocal && !options.columns && options.onError !== 'reject'),
      isSafeToPlan: isLocal,
      ...(parts ? { parts, from: Object.keys(parts), inputs: ANY_INPUTS } : { inputs: NO_INPUTS, files, retry }),
      async run(inputs, context) {
        if (isPiped && context.isRetry) {
          throw new DataError('standard input cannot be read again', { hint: 'Repeat the whole command instead.' });
        }
        const sources = parts ? [] : await findFiles(pattern);
        const relation = parts
          ? await widenToLast(
              await joinParts(inputs, pattern, options, context),
              await lastSchema(context, options),
              context,
              options,
            )
          : await readingEachOnce(sources, options, isPiped ? { ...context, isAppended: false } : context, (chosen) =>
              readAsBefore(context, options, options, (request) => readSources(chosen, request)),
            );
        if (relation.rows === 0) context.noteEmptyFile({ label: isPiped ? 'standard input' : redact(pattern) });
        // No bytes are a whole file only in JSON lines.
        const cut = sources.filter(
          ({ size, label }) => size === 0 && (options.format ?? formatOfPath(label)) !== 'jsonl',
        );
        if (relation.rows !== 0)
          for (const { label } of cut) context.noteEmptyFile({ label: redact(label), isCut: true });
        return parts ? relation : { ...relation, fileScan: relation.sql };
      },
    };
  },
});

async function checkFields({ fields, format = 'fixed' }: ReadOptions): Promise<void> {
  if (format !== 'fixed') throw new OptionError(['fields'], `it is for fixed-width text, and the format is ${format}`);
  (await import('../../connectors/files/fixed-width.js')).fieldsOf(fields);
}
