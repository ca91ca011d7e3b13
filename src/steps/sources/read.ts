import { z } from 'zod';
import { findFiles } from '../../connectors/files/find.js';
import { FILE_FORMATS, type ReadRequest } from '../../connectors/files/options.js';
import { readSources } from '../../connectors/files/read.js';
import { matchingPaths } from '../../connectors/files/source.js';
import { checkLocation, isRemote } from '../../connectors/remote/remote.js';
import { matchColumns } from '../../engine/frame/match-columns.js';
import type { Relation } from '../../engine/frame/relation.js';
import { dateFormat } from '../../engine/inference/dates.js';
import { declaredType, TEXT } from '../../engine/types/rules.js';
import { checkedBy, columnName, text } from '../../project/option-types.js';
import {
  ANY_INPUTS,
  NETWORK_RETRY,
  NO_INPUTS,
  OptionError,
  type RunContext,
  stepKind,
} from '../../run/graph/step-kind.js';
import { DataError } from '../../support/errors.js';
import { redact } from '../../support/secrets.js';
import { rejectOptions, withRejects } from '../shared/rejects.js';
import { lastSchema, widenToLast } from '../shared/schema-drift.js';
import { joinParts, readingParts } from './read-parts.js';

export const delimiter = z.string().regex(/^([^"\r\n\w]|tab|\\t)$/, 'expected one punctuation character, or tab');

export const read = stepKind({
  name: 'read',
  options: z.object({
    read: text.describe('A file, a glob, an s3:// or sftp:// URL, or - for standard input.'),
    format: z.enum(FILE_FORMATS).optional(),
    columns: z.record(z.string(), checkedBy(declaredType)).optional().describe('Declared types, by column.'),
    delimiter: delimiter.optional(),
    encoding: text.optional(),
    header: z
      .union([z.boolean(), z.array(columnName).min(1)])
      .optional()
      .describe('False, or the names, for a file without a header.'),
    headerRow: z.int().min(1).optional().describe('The line that holds the header.'),
    sheet: z.union([text, z.int().min(1)]).optional(),
    dateFormat: checkedBy(dateFormat).optional(),
    decimal: z.enum(['.', ',']).optional(),
    shortRows: z.enum(['fail', 'pad']).optional(),
    longRows: z.enum(['fail', 'join']).optional(),
    nullValues: z
      .array(z.union([z.string(), z.int()]).transform(String))
      .optional()
      .describe('Texts that stand for null, such as n/a.'),
    emptyRows: z.enum(['skip', 'keep']).optional().describe('Whether a row with no value at all is a row.'),
    inferTypes: z.boolean().optional().describe('False leaves undeclared columns as text.'),
    fanOut: z.int().min(2).max(200).optional().describe('Read the files in this many tasks, for several workers.'),
    ...rejectOptions,
  }),
  prepare({ read: pattern, fanOut, ...options }, site) {
    checkLocation(pattern);
    const isPiped = pattern === '-';
    const isLocal = !isPiped && !isRemote(pattern);
    if (fanOut && isPiped) throw new OptionError(['fanOut'], 'standard input cannot be read in parts');
    const files = (): Promise<string[]> | string[] => (isLocal ? matchingPaths(pattern, site.directory) : []);
    const reading = (context: RunContext, work: (request: ReadRequest) => Promise<Relation>): Promise<Relation> =>
      withRejects(context, options, (reject) => work({ ...options, reject }));
    const retry = isRemote(pattern) ? NETWORK_RETRY : undefined;
    const parts = fanOut ? readingParts(site.name, pattern, fanOut, reading, { files, retry }) : undefined;
    return {
      role: 'compute',
      // Checks must see every row, and what comes from elsewhere is not fetched twice.
      lazy: parts !== undefined || (isLocal && !options.columns && options.onError !== 'reject'),
      isSafeToPlan: isLocal,
      ...(parts ? { parts, from: Object.keys(parts), inputs: ANY_INPUTS } : { inputs: NO_INPUTS, files, retry }),
      async run(inputs, context) {
        if (isPiped && context.isRetry) {
          throw new DataError('standard input cannot be read again', { hint: 'Repeat the whole command instead.' });
        }
        const last = await lastSchema(context, options);
        const sources = parts ? [] : await findFiles(pattern);
        const found = parts
          ? await joinParts(inputs, pattern, options, context)
          : await reading(context, (request) => readSources(sources, request));
        if (found.rows === 0) context.noteEmptyFile(isPiped ? 'standard input' : redact(pattern));
        // A column that stays text must keep its values as they are written, which takes a second reading.
        const texts = [...matchColumns(found.columns, last)]
          .filter(([now, before]) => before.type === TEXT && !before.untyped && ![TEXT, 'JSON'].includes(now.type))
          .map(([now]) => now.spelling ?? now.name);
        const reject = options.onError === 'reject' ? () => {} : undefined;
        const relation =
          texts.length > 0 && !parts ? await readSources(sources, { ...options, reject, textColumns: texts }) : found;
        return widenToLast(relation, last, context, options, found.columns);
      },
    };
  },
});
