import type { Column, Relation } from '../../engine/frame/relation.js';
import { refuseChanges } from '../../engine/frame/relation.js';
import { readRows } from '../../engine/frame/rows.js';
import { writeRows } from '../../engine/frame/write-rows.js';
import { ExactNumber, stringifyJson } from '../../engine/json/text.js';
import { TEXT } from '../../engine/types/rules.js';
import { ident, literal } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import type { Scalar } from '../../support/scope.js';
import { isSecretName, keepSecret, redact, withPasswordHidden } from '../../support/secrets.js';
import type { Action, Stream } from '../graph/action.js';
import type { Output } from '../graph/output.js';
import { single } from '../graph/output.js';
import { hashOf } from '../state/fingerprint.js';

/** The items of `for_each`: what they are, how they show in rows, and what tells one from another. */

export interface FanOut {
  /** The items, or the step whose rows they are, which is then the last input. */
  items: string | readonly (Scalar | Record<string, Scalar>)[];
  concurrency: number;
  /** The vars that the step's options name. */
  interpolatedVars: readonly string[];
  /** Those of them that stand where a login does. */
  credentialVars: readonly string[];
  /** Those that name a file or an address. */
  placeVars: readonly string[];
  /** The step as it is with these vars added, and a hash of its options then. */
  prepare(vars: Record<string, Scalar>): Promise<{ action: Action; definition: string }>;
}

export interface Item {
  /** Its fields as JSON, which tells it from the others. */
  id: string;
  /** What messages call it. */
  label: string;
  vars: Record<string, Scalar>;
  /** Its fields that are no credentials, and so become columns. */
  fields: readonly Column[];
  /** The values of those, where one from the environment is that variable's name, and a URL has no password. */
  shown: Record<string, Scalar>;
}

const MAX_ITEMS = 100_000;

export const rowsOf = (list: Exclude<FanOut['items'], string>): Record<string, Scalar>[] =>
  list.map((item) => (typeof item === 'object' && item !== null ? item : { item }));

const scalarOf = (value: unknown): Scalar =>
  typeof value !== 'object' || value === null
    ? (value as Scalar)
    : value instanceof ExactNumber
      ? value.text
      : stringifyJson(value);

const idOf = (vars: Item['vars'], names = Object.keys(vars)): string =>
  stringifyJson(Object.fromEntries([...names].sort().map((name) => [name, vars[name]])));

export const shownValues = ({ fields, shown }: Item): unknown[] => fields.map(({ name }) => [name, shown[name]]);

/** Messages are kept and passed on, and any field may be a secret. So they have only those that they would show anyway. */
function labelOf(number: number, places: readonly string[], shown: Item['shown']): string {
  const fields = places.map(
    (name) => `${name}=${withPasswordHidden(String(shown[name])).replace(/(:\/\/[^?]*)\?.*/s, '$1')}`,
  );
  return `item ${number}${fields.length > 0 ? ` (${fields.join(' ')})` : ''}`;
}

/** Too short to mean a secret everywhere: `PWD` is a folder to a shell, and a `pin` that is an item's only field names it. */
const SHORT_LOGIN = /(^|[-_])(pwd|pw|pin|passcode|otp)$/i;

/** As a column it could show a secret, and without one a postal code would be lost. */
function refuseDoubtfulLogin(fields: readonly Column[], { columns }: Relation): void {
  const doubtful = fields.find(({ name }) => SHORT_LOGIN.test(name.replace(/(?<=[a-z])[A-Z]/g, '_$&')));
  if (doubtful && columns.length > 1)
    throw new DataError(`the field "${doubtful.name}" of for_each could be a credential, or data`, {
      hint: `Name it ${doubtful.name}_secret to keep it out of the rows, or ${doubtful.name}_value to make it a column.`,
    });
}

export async function itemsOf(fanOut: FanOut, inputs: Output[]): Promise<{ items: Item[]; own: Output[] }> {
  const { items: given, credentialVars, placeVars } = fanOut;
  const listed = typeof given === 'string' ? undefined : rowsOf(given);
  const relation = listed ? await writeRows([listed]) : single(inputs.at(-1));
  refuseChanges(relation, 'for_each');
  const fields = relation.columns.filter(({ name }) => !isSecretName(name) && !credentialVars.includes(name));
  refuseDoubtfulLogin(fields, relation);
  const places = fields.map(({ name }) => name).filter((name) => placeVars.includes(name));
  const mask = listed ? redact : withPasswordHidden;
  const items = new Map<string, Item>();
  for await (const rows of relation.columns.length > 0 ? readRows(relation) : []) {
    for (const row of rows) {
      const typed = Object.fromEntries(Object.entries(row).map(([name, value]) => [name, scalarOf(value)]));
      // A listed value keeps its spelling, whatever type its column has got from the others.
      const vars = { ...typed, ...listed?.[items.size] };
      const masked = Object.entries(vars).flatMap(([name, value]) =>
        typeof value === 'string' && mask(value) !== value ? [[name, mask(value)]] : [],
      );
      const shown = masked.length > 0 ? { ...vars, ...Object.fromEntries(masked) } : vars;
      const item = { id: idOf(typed), label: labelOf(items.size + 1, places, shown), vars, fields, shown };
      const first = items.get(item.id);
      if (first) throw new DataError(`for_each has ${first.label} twice`, { hint: 'Select distinct rows.' });
      if (items.set(item.id, item).size > MAX_ITEMS)
        throw new DataError(`for_each takes up to ${counted(MAX_ITEMS, 'item')}`);
    }
  }
  return { items: [...items.values()], own: listed ? inputs : inputs.slice(0, -1) };
}

const namesOf = ({ fields }: Item): string[] => fields.map(({ name }) => name);

/** Keeps an item's credentials out of messages, such as a server's answer that repeats one. */
export function keepCredentials({ vars, fields }: Item): void {
  for (const [name, value] of Object.entries(vars))
    if (value !== null && !fields.some((field) => field.name === name)) keepSecret(String(value));
}

/** The item's fields come first, and join the key. A column of the step's own with the same name stands. */
export function withFields(relation: Relation, item: Item, keyFields = namesOf(item)): Relation {
  refuseChanges(relation, 'for_each');
  if (relation.columns.length === 0) return relation;
  const added = item.fields
    .filter(({ name }) => !relation.columns.some((column) => folded(column.name) === folded(name)))
    .map(({ name, type }) => ({ name, type: item.shown[name] === item.vars[name] ? type : TEXT }));
  const values = added.map(({ name, type }) => `cast(${literal(item.shown[name])} as ${type}) as ${ident(name)}`);
  const keyed = added.map(({ name }) => name).filter((name) => keyFields.includes(name));
  return {
    ...relation,
    sql: `select ${[...values, '*'].join(', ')} from (${relation.sql})`,
    table: undefined,
    allKeys: undefined,
    columns: [...added, ...relation.columns],
    key: relation.key.length > 0 ? [...keyed, ...relation.key] : [],
  };
}

/** Tells the items of one step apart. */
export class ItemIdentities {
  readonly #fanOut: FanOut;
  readonly #items: readonly Item[];
  readonly #areDistinct = new Map<string, boolean>();

  constructor(fanOut: FanOut, items: readonly Item[]) {
    this.#fanOut = fanOut;
    this.#items = items;
  }

  /** The fields that a source uses, if they tell its items apart. The rest may change without its rows being read again. */
  keyFields({ vars: uses }: Stream, item: Item): string[] {
    const used = [...this.#fanOut.interpolatedVars, ...(uses?.selecting ?? []), ...(uses?.computing ?? [])];
    const names = namesOf(item).filter((name) => used.includes(name));
    return names.length > 0 && this.#tellApart(names) ? names : namesOf(item);
  }

  /** Hashes, any of which finds an item's position. */
  positionKey(action: Stream, item: Item): string {
    const [all, shown, key] = [Object.keys(item.vars), namesOf(item), this.keyFields(action, item)];
    const credentials = all.filter((name) => !shown.includes(name));
    const hashBy = (names: string[]): string =>
      hashOf(names.length > 0 && this.#tellApart(names) ? idOf(item.vars, names) : item.id);
    if (credentials.length === 0) return `${hashBy(key)}:${hashOf(item.id)}`;
    // A login may itself choose the rows, and then any other field may be what says whose it is. So either may change, but not both.
    return `${hashBy(shown)}:${hashOf(item.id)}:${hashBy([...key, ...credentials])}`;
  }

  /** Records of two items would be merged into one, if their keys had nothing of the items in them. */
  refuseSharedKeys(relation: Relation, item: Item): void {
    if (relation.key.length > 0 && !this.#tellApart(namesOf(item)))
      throw new DataError('the items differ only in their credentials, so their keys cannot be told apart', {
        hint: 'Give each item a field that names it.',
      });
  }

  #tellApart(names: readonly string[]): boolean {
    const list = JSON.stringify(names);
    if (!this.#areDistinct.has(list))
      this.#areDistinct.set(
        list,
        new Set(this.#items.map(({ vars }) => idOf(vars, [...names]))).size === this.#items.length,
      );
    return this.#areDistinct.get(list) as boolean;
  }
}

/** The items' positions. Each is kept under its item's `positionKey`. */
export class ItemPositions {
  readonly #values: Record<string, string>;
  readonly #keys: Map<string, string>;

  constructor(text = '{}') {
    this.#values = JSON.parse(text) as Record<string, string>;
    this.#keys = new Map(Object.keys(this.#values).flatMap((key) => key.split(':').map((hash) => [hash, key])));
  }

  get(key: string): string | undefined {
    return this.#values[this.#storedKey(key)];
  }

  set(key: string, position: string): void {
    delete this.#values[this.#storedKey(key)];
    this.#values[key] = position;
  }

  toJSON(): Record<string, string> {
    return this.#values;
  }

  #storedKey(key: string): string {
    const [identity = '', whole = '', login = ''] = key.split(':');
    return this.#keys.get(whole) ?? this.#keys.get(identity) ?? this.#keys.get(login) ?? key;
  }
}
