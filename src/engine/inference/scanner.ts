import { readFileSync } from 'node:fs';
import { Automaton, type State } from './automaton.js';
import { survivesDouble } from './numbers.js';
import type { CsvPlan, NearFit, Plan, Run, ValuePlan, ValueRule } from './plan.js';

/**
 * Runs plans over bytes, with the WebAssembly that is compiled from scanner/. This file lays out the tables that it
 * follows. Every call is synchronous and the tables are only a cache, so a thread needs just one instance.
 */

interface Exports {
  memory: { buffer: ArrayBuffer; grow(pages: number): number };
  found: { value: number };
  skipCsv(plan: number, start: number, end: number, maxLines: number): number;
  listUnfit(plan: number, start: number, end: number, list: number): number;
  skipJson(plan: number, start: number, end: number, objectsOnly: boolean): number;
  valueEnd(plan: number, start: number): number;
  joinLines(start: number, end: number, out: number, startLines: number): number;
  slotOf(plan: number, key: number, bytes: number): number;
}

declare const WebAssembly: {
  Module: new (code: Uint8Array) => object;
  Instance: new (module: object, imports: object) => { exports: Exports };
};

const PAGE_BYTES = 2 ** 16;
/** The scanner reads 16 bytes at a time, and stops at the zeros after its input. */
const PADDING = 32;
const STATE_WORDS = 257;
const SLOT_WORDS = 6;
const UNFIT_WORDS = 3;
const ANY_STRING = 1;
const NOT_IN_UTF8 = 0xff;

/** An automaton, and the addresses of the states that it has reached. */
interface Placed {
  automaton: Automaton;
  addresses: Map<State, number>;
}

/** Whole JSON objects, each rewritten as one line. The views last until the scanner's next call. */
export interface JoinedObjects {
  end: number;
  bytes: Buffer;
  /** How many line ends were passed before each object, and in all. */
  startLines: Uint32Array;
  lines: number;
}

class Scanner {
  readonly #wasm: Exports;
  #bytes = Buffer.alloc(0);
  #words = new Uint32Array();
  #free = PAGE_BYTES;
  /** Tables are never freed one by one. Once this many bytes are in use, they are all dropped. */
  #limit = 2 ** 25;
  #plans = new WeakMap<Plan, number>();
  #rules = new WeakMap<ValueRule, number>();
  readonly #automata = new Map<string, Placed>();
  readonly #states = new Map<number, { state: State; owner: Placed }>();
  #input = { address: 0, room: -1 };
  #output = { address: 0, room: -1 };
  #loaded = new WeakSet<Buffer>();

  constructor() {
    const code = readFileSync(new URL('../../../assets/scanner.wasm', import.meta.url));
    const values = {
      nextState: (address: number, byte: number) => this.#nextState(address, byte),
      survivesDouble: (start: number, end: number) =>
        survivesDouble(this.#bytes.toString('latin1', start, end).trim().replace(',', '.')),
    };
    this.#wasm = new WebAssembly.Instance(new WebAssembly.Module(code), { values }).exports;
  }

  run(plan: Plan, bytes: Buffer, start: number, maxLines: number): Run {
    const [table, input] = [this.#tableOf(plan), this.#load(bytes)];
    const stop =
      plan.format === 'csv'
        ? this.#wasm.skipCsv(table, input + start, input + bytes.length, maxLines)
        : this.#wasm.skipJson(table, input + start, input + bytes.length, plan.objectsOnly);
    const [records, lines, longest] = this.#found();
    return { end: stop - input, records, lines, longest };
  }

  nearFit(plan: CsvPlan, bytes: Buffer, start: number): NearFit | undefined {
    const [table, input] = [this.#tableOf(plan), this.#load(bytes)];
    const list = this.#outputOf(4 * UNFIT_WORDS * plan.cells.length);
    const end = this.#wasm.listUnfit(table, input + start, input + bytes.length, list) - input;
    if (end < 0) return undefined;
    const [count, lines, longest] = this.#found();
    const cells: NearFit['cells'] = [];
    for (let at = list / 4; cells.length < count; at += UNFIT_WORDS) {
      const text = this.#bytes.toString('utf8', this.#words[at + 1], this.#words[at + 2]);
      cells.push({ column: this.#words[at] as number, text });
    }
    return { end, records: 1, lines, longest, cells };
  }

  joinLines(bytes: Buffer, start: number): JoinedObjects {
    const input = this.#load(bytes);
    const room = 2 * Math.ceil(bytes.length / 2);
    // The shortest object has two bytes, and gets three and a line number.
    const list = this.#outputOf(4 * room + PADDING);
    const out = list + 2 * room;
    const end = this.#wasm.joinLines(input + start, input + bytes.length, out, list) - input;
    const [records, lines, written] = this.#found();
    const startLines = this.#words.subarray(list / 4, list / 4 + records);
    return { end, lines, startLines, bytes: this.#bytes.subarray(out, out + written) };
  }

  valueEnd(plan: Plan, bytes: Buffer, start: number): number {
    const [table, input] = [this.#tableOf(plan), this.#load(bytes)];
    return Math.max(-1, this.#wasm.valueEnd(table, input + start) - input);
  }

  #outputOf(bytes: number): number {
    if (bytes > this.#output.room) {
      const room = Math.max(2 * this.#output.room, bytes);
      this.#output = { address: this.#allocate(room), room };
    }
    return this.#output.address;
  }

  #found(): [number, number, number] {
    const [words, at] = [this.#words, this.#wasm.found.value / 4];
    return [words[at] as number, words[at + 1] as number, words[at + 2] as number];
  }

  #load(bytes: Buffer): number {
    if (this.#loaded.has(bytes)) return this.#input.address;
    if (bytes.length > this.#input.room) {
      const room = Math.max(2 ** 20, 2 * this.#input.room, bytes.length);
      this.#input = { address: this.#allocate(room + PADDING), room };
    }
    const { address } = this.#input;
    this.#bytes.set(bytes, address);
    this.#bytes.fill(0, address + bytes.length, address + bytes.length + PADDING);
    this.#loaded = new WeakSet([bytes]);
    return address;
  }

  #tableOf(plan: Plan): number {
    const known = this.#plans.get(plan);
    if (known) return known;
    if (this.#free > this.#limit + 2 * (this.#input.room + this.#output.room)) this.#dropTables();
    const before = this.#free;
    const table = plan.format === 'csv' ? this.#csvTable(plan) : this.#valueTable(plan.value);
    this.#limit = Math.max(this.#limit, 4 * (this.#free - before));
    this.#plans.set(plan, table);
    return table;
  }

  #dropTables(): void {
    this.#bytes.fill(0, PAGE_BYTES, this.#free);
    this.#free = PAGE_BYTES;
    [this.#plans, this.#loaded, this.#input] = [new WeakMap(), new WeakSet(), { address: 0, room: -1 }];
    this.#output = this.#input;
    this.#rules = new WeakMap();
    this.#automata.clear();
    this.#states.clear();
  }

  #csvTable({ delimiter, lineEnd, quote, cells }: CsvPlan): number {
    const marks = [delimiter, lineEnd].flatMap((mark) => {
      const bytes = Buffer.from(mark);
      return [bytes.readUIntLE(0, bytes.length), bytes.length];
    });
    return this.#store([
      cells.length,
      ...marks,
      quote ? quote.charCodeAt(0) : NOT_IN_UTF8,
      ...cells.map((rule) => this.#rule(rule)),
    ]);
  }

  #valueTable({ hasBooleans, strings, numbers, elements, entries, members, mayRepeatKeys }: ValuePlan): number {
    const slots = 2 ** Math.ceil(Math.log2(3 * (members?.length ?? 0) + 1));
    const table = this.#store([
      Number(hasBooleans),
      strings === 'any' ? ANY_STRING : this.#rule(strings),
      this.#rule(numbers),
      elements ? this.#valueTable(elements) : 0,
      entries ? this.#valueTable(entries) : 0,
      Number(mayRepeatKeys),
      members ? this.#allocate(4 * SLOT_WORDS * slots) : 0,
      slots - 1,
      0,
    ]);
    for (const { key, value, guard } of members ?? []) {
      const address = this.#allocate(key.length + 16);
      this.#bytes.write(`${key}"`, address, 'latin1');
      const slot = [address, key.length, this.#valueTable(value), this.#rule(guard)];
      this.#words.set(slot, this.#wasm.slotOf(table, address, key.length) / 4);
    }
    return table;
  }

  #rule(rule: ValueRule | undefined): number {
    if (!rule) return 0;
    const known = this.#rules.get(rule);
    if (known) return known;
    const owner = this.#automata.get(rule.pattern) ?? { automaton: new Automaton(rule.pattern), addresses: new Map() };
    this.#automata.set(rule.pattern, owner);
    const address = this.#addressOf(owner.automaton.start, owner) + (rule.checksDouble ? 1 : 0);
    this.#rules.set(rule, address);
    return address;
  }

  #addressOf(state: State, owner: Placed): number {
    const known = owner.addresses.get(state);
    if (known) return known;
    const address = this.#allocate(4 * STATE_WORDS);
    this.#words[address / 4 + STATE_WORDS - 1] = Number(state.accepts);
    owner.addresses.set(state, address);
    this.#states.set(address, { state, owner });
    return address;
  }

  #nextState(address: number, byte: number): number {
    const { state, owner } = this.#states.get(address) as { state: State; owner: Placed };
    const next = this.#addressOf(owner.automaton.next(state, byte), owner);
    this.#words[address / 4 + byte] = next;
    return next;
  }

  #store(words: readonly number[]): number {
    const address = this.#allocate(4 * words.length);
    this.#words.set(words, address / 4);
    return address;
  }

  /** Returns the address of zeroed memory. */
  #allocate(bytes: number): number {
    const address = this.#free;
    this.#free += 4 * Math.ceil(bytes / 4);
    if (this.#free > this.#bytes.length) {
      const { memory } = this.#wasm;
      memory.grow(Math.ceil((this.#free - this.#bytes.length) / PAGE_BYTES) + 32);
      [this.#bytes, this.#words] = [Buffer.from(memory.buffer), new Uint32Array(memory.buffer)];
    }
    return address;
  }
}

let scanner: Scanner | undefined;

/**
 * The records from `start` on that fit a plan. `bytes` must be valid UTF-8, and must not change between calls. CSV
 * records are passed over only if they start within `maxLines` lines.
 */
export function fittingRun(plan: Plan, bytes: Buffer, start: number, maxLines = Infinity): Run {
  scanner ??= new Scanner();
  return scanner.run(plan, bytes, start, Math.min(maxLines, bytes.length));
}

/** The record at `start` with its cells that break their rule, if nothing else keeps it from fitting the plan. */
export function nearFit(plan: CsvPlan, bytes: Buffer, start: number): NearFit | undefined {
  scanner ??= new Scanner();
  return scanner.nearFit(plan, bytes, start);
}

/** Where the JSON value at `start` ends if it fits a plan, or -1. */
export function fittingValueEnd(plan: Plan, bytes: Buffer, start: number): number {
  scanner ??= new Scanner();
  return scanner.valueEnd(plan, bytes, start);
}

/** The objects from `start` on that end within `bytes`, with only commas and white space between them. */
export function joinObjects(bytes: Buffer, start: number): JoinedObjects {
  scanner ??= new Scanner();
  return scanner.joinLines(bytes, start);
}
