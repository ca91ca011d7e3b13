import { join } from 'node:path';
import { ROOT } from './folder.js';

export const TAP = [process.execPath, join(ROOT, 'test/fixtures/tap.mjs')];
export const TARGET = [process.execPath, join(ROOT, 'test/fixtures/target.mjs')];

export const schema = (properties = { id: { type: 'integer' } }, key = ['id'], stream = 't') => ({
  type: 'SCHEMA',
  stream,
  schema: { type: 'object', properties },
  key_properties: key,
});
export const record = (values, more = {}) => ({
  type: 'RECORD',
  stream: 't',
  record: typeof values === 'number' ? { id: values } : values,
  ...more,
});
export const state = (value) => ({ type: 'STATE', value: { at: value } });
export const tap = (script, more = {}) => ({ singerTap: TAP, config: { script }, ...more });
