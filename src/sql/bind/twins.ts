import type { DataError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import type { ParsedSql, Query, Select, Syntax } from '../syntax.js';
import { partsOfKind } from '../syntax.js';
import type { Operator } from '../tree.js';
import { confusion, confusionOf, isTwin, refuseConfusedWords, type Twin } from '../twins.js';
import { operatorsOf } from '../walk.js';

/** Watches the binder for a name that DuckDB would take for the wrong one of two twins. */
export class TwinWatch {
  readonly #query: Query;
  /** The former name of each column that has been numbered for its twin. */
  readonly #formerNames = new Map<string, string>();
  /** The columns of each table that has twins. */
  readonly #tables: (readonly Twin[])[] = [];
  #error: DataError | undefined;

  constructor(query: Query) {
    this.#query = query;
  }

  formerName(name: string): string | undefined {
    return this.#formerNames.get(name);
  }

  noteTable(columns: readonly (Twin & { name: string })[]): void {
    const twins = columns.filter(isTwin);
    if (twins.length > 0) this.#tables.push(columns);
    for (const { name, formerName } of twins) if (formerName) this.#formerNames.set(name, formerName);
  }

  /** `name` has become `numbered`, since `first` stands before it. */
  noteRepeat(first: string, name: string, numbered: string): void {
    if (first !== name && !this.#isJoinKey(name)) this.#formerNames.set(numbered, name);
  }

  noteLookUp(fields: readonly Twin[], name: string | undefined): void {
    if (name === undefined || this.#tables.length + this.#formerNames.size === 0) return;
    const columns = fields.map((field) => ({ name: field.name, formerName: this.formerName(field.name ?? '') }));
    this.#error ??= confusion(columns, name);
  }

  /** Where columns are paired by name, each side is asked for the names of all. Unknown ones may have any name. */
  notePairing(sides: readonly (readonly Twin[])[], isOpen: boolean): void {
    if (this.#tables.length + this.#formerNames.size === 0) return;
    const all = sides.flat().map(({ name = '' }) => name);
    const names = new Set(isOpen ? all.flatMap((name) => [name, name.replace(/_[^_]+$/, '')]) : all);
    for (const side of sides) for (const name of names) this.noteLookUp(side, name);
  }

  /** In ORDER BY, DuckDB prefers an alias in any case to the item that is spelled so. */
  noteSortKey({ items }: Select, fields: readonly Twin[], key: Syntax): void {
    const name = key.kind === 'name' && key.path.length === 1 ? key.path.join() : undefined;
    const alias = name && items.findLast((item) => folded(item.alias ?? '') === folded(name))?.alias;
    if (alias && alias !== name && fields.some((field) => field.name === name))
      this.#error ??= confusionOf(name, `Give "${alias}" another name, or order by position.`);
  }

  /** Throws if a name was mistaken, or may have been in a part that the binder does not follow. */
  refuse({ text }: ParsedSql, root: Operator): void {
    if (this.#error) throw this.#error;
    if (this.#tables.length > 0 && operatorsOf(root).some(({ kind }) => kind === 'opaque'))
      refuseConfusedWords(text, this.#tables);
  }

  /** As in `a.ID = b.id`, where the two spellings are one thing. */
  #isJoinKey(name: string): boolean {
    const isKey = (side: Syntax | undefined): boolean =>
      side?.kind === 'call' && side.name === 'cast'
        ? isKey(side.args[0])
        : side?.kind === 'name' && folded(side.path.at(-1) ?? '') === folded(name);
    return partsOfKind(this.#query, 'call').some(
      (call) => ['=', 'is not distinct from'].includes(call.name) && call.args.every(isKey),
    );
  }
}
