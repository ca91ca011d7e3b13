import type { Column } from '../../engine/frame/relation.js';
import { TextProfile } from '../../engine/inference/text-profile.js';
import { decimalType, INSTANT, isInteger, isNested, isNumeric, TEXT } from '../../engine/types/rules.js';

/** JSON Schema to column types, and back. */

export interface JsonSchema {
  type?: string | string[];
  format?: string;
  anyOf?: JsonSchema[];
  oneOf?: JsonSchema[];
  properties?: Record<string, JsonSchema>;
  /** Mage's addition: other names that a transformer may give the column. */
  aliases?: string[];
}

const FORMATS = new Map([
  ['date-time', INSTANT],
  ['date', 'DATE'],
  ['time', 'TIME'],
  ['uuid', 'UUID'],
  ['singer.decimal', 'DECIMAL'],
  ['x-singer.decimal', 'DECIMAL'],
]);
const KINDS = new Map([
  ['string', TEXT],
  ['integer', 'BIGINT'],
  ['number', 'DECIMAL'],
  ['boolean', 'BOOLEAN'],
  ['object', 'JSON'],
  ['array', 'JSON'],
]);

const isDecimalText = (schema: JsonSchema | undefined): boolean =>
  FORMATS.get(schema?.format ?? '') === 'DECIMAL' || choicesOf(schema).some(isDecimalText);

const choicesOf = (schema: JsonSchema | undefined): JsonSchema[] => [schema?.anyOf ?? schema?.oneOf ?? []].flat();

function typesOf(schema: JsonSchema | undefined): string[] {
  const own = [schema?.type ?? []].flat().map((kind) => {
    const formatted = kind === 'string' || isDecimalText(schema) ? FORMATS.get(schema?.format ?? '') : undefined;
    return kind === 'null' ? undefined : (formatted ?? KINDS.get(kind));
  });
  return [
    ...own.filter((type) => type !== undefined),
    ...choicesOf(schema).flatMap((choice) => typesOf({ format: schema?.format, ...choice })),
  ];
}

/** A property's type; undefined if its schema allows anything. A bare `DECIMAL` takes its size from the values. */
export function columnType(schema: JsonSchema | undefined): string | undefined {
  const types = new Set(typesOf(schema));
  if (types.has('DECIMAL')) types.delete('BIGINT');
  if (types.size <= 1) return [...types][0];
  return types.has('JSON') ? 'JSON' : TEXT;
}

/** The properties that come as strings and must be checked before they are cast. */
export function checkedProperties({ properties }: JsonSchema): Map<string, TextProfile> {
  const checked = Object.entries(properties ?? {}).flatMap(([name, schema]) => {
    const type = columnType(schema) ?? '';
    const isChecked = type === 'DECIMAL' ? isDecimalText(schema) : [...FORMATS.values()].includes(type);
    return isChecked
      ? [[name, new TextProfile({ decimal: '.', dateFormat: '%Y-%m-%d', keepsAnyTime: true }, type)] as const]
      : [];
  });
  return new Map(checked);
}

/** The type for a number or boolean property, given the type that its values need. Values win where they disagree. */
export function settledType(promised: string | undefined, found: Column): string {
  if (found.untyped) return promised === 'DECIMAL' ? decimalType(1, 0) : (promised ?? found.type);
  return promised === 'DECIMAL' && isInteger(found.type)
    ? decimalType(found.type === 'BIGINT' ? 19 : 38, 0)
    : found.type;
}

export function schemaOf(columns: readonly Column[]): JsonSchema {
  const property = ({ type }: Column): JsonSchema => {
    if (type === 'JSON') return { type: ['object', 'array', 'string', 'number', 'boolean', 'null'] };
    if (isNested(type)) return { type: [type.endsWith(']') ? 'array' : 'object', 'null'] };
    if (isNumeric(type)) return { type: [isInteger(type) ? 'integer' : 'number', 'null'] };
    const format = type.startsWith('TIMESTAMP') ? 'date-time' : [...FORMATS].find(([, known]) => known === type)?.[0];
    return { type: [type === 'BOOLEAN' ? 'boolean' : 'string', 'null'], format };
  };
  return { type: 'object', properties: Object.fromEntries(columns.map((column) => [column.name, property(column)])) };
}
