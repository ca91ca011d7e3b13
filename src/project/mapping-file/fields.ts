import { z } from 'zod';
import { formatted } from '../../transform/field-map/cells.js';
import { checkedBy, columnName } from '../option-types.js';

/** The shapes that mapping files and the `field_map` step share. */

/** YAML reads 10 as a number, but cells are text. */
const cell = z.union([z.string(), z.number().transform(String), z.boolean().transform(String)]);

export const fieldOptions = z.object({
  column: z.union([z.string(), z.number()]).nullish().describe('The source column, in any case.'),
  value: z.string().optional().describe('A constant. Quote a number.'),
  transform: z.string().nullish().describe('The name of an allowed transform.'),
  format: checkedBy((format) => formatted(format, String))
    .optional()
    .describe('Text with {column} placeholders.'),
  lookup: z.record(z.string(), cell.nullable()).optional().describe('Source text to output text.'),
  default: cell.nullish().describe('For a value that lookup does not list.'),
  suffix: z.string().optional().describe('Added to a value that is not blank.'),
});

export const rowFilters = z.array(z.strictObject({ column: columnName, include: z.array(cell) }));
