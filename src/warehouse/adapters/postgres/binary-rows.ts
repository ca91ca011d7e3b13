/**
 * Rows in the binary form of COPY, which the server reads in half the time of text. DuckDB cannot write that, so it
 * writes fields that are quick to convert: numbers as digits, and text unquoted, after its length. A null is empty.
 */

/** PostgreSQL's text cannot hold a NUL, so each is stored as the symbol for one. */
export const NUL_SYMBOL = '\u2400';
const NUL_BYTES = Buffer.from(NUL_SYMBOL).toString('latin1');

/** The bytes with each NUL replaced. Each adds two to their length. */
export const withoutNuls = (bytes: Buffer): Buffer =>
  bytes.includes(0) ? Buffer.from(bytes.toString('latin1').replaceAll('\0', NUL_BYTES), 'latin1') : bytes;

type Form = 'int8' | 'int16' | 'int32' | 'int64' | 'float' | 'double' | 'numeric' | 'uuid' | 'text' | 'jsonb';

export interface BinaryField {
  form: Form;
  /** SQL for what DuckDB writes. */
  items(value: string): string[];
}

const field = (form: Form, sql = (value: string): string => value): BinaryField => ({
  form,
  items: (value) => (form === 'text' || form === 'jsonb' ? [`strlen(${value})`, value] : [sql(value)]),
});

/** PostgreSQL counts from the year 2000, and has the ends of its integers for infinity. */
const since2000 = (form: Form, bits: bigint, count: (value: string) => string): BinaryField =>
  field(
    form,
    (value) => `case when isfinite(${value}) then ${count(value)}
      when ${value} = 'infinity' then ${2n ** (bits - 1n) - 1n} when ${value} = '-infinity' then ${-(2n ** (bits - 1n)) + 1n} - 1 end`,
  );
const MOMENT = since2000('int64', 64n, (value) => `epoch_us(${value}) - 946684800000000`);

/** By the oid of a column's type: the DuckDB types that it takes in binary, and how. */
const FIELDS: Record<number, [RegExp, BinaryField] | undefined> = {
  16: [/^BOOLEAN$/, field('int8', (value) => `cast(${value} as tinyint)`)],
  20: [/^BIGINT$/, field('int64')],
  21: [/^SMALLINT$/, field('int16')],
  23: [/^INTEGER$/, field('int32')],
  25: [/^VARCHAR$/, field('text')],
  700: [/^FLOAT$/, field('float', (value) => `cast(${value} as double)`)],
  701: [/^DOUBLE$/, field('double')],
  1082: [/^DATE$/, since2000('int32', 32n, (value) => `${value} - date '2000-01-01'`)],
  1114: [/^TIMESTAMP$/, MOMENT],
  1184: [/^TIMESTAMP WITH TIME ZONE$/, MOMENT],
  1700: [/^(DECIMAL\(\d+,\d+\)|INTEGER|U?(SMALL|BIG|HUGE)INT)$/, field('numeric')],
  2950: [/^UUID$/, field('uuid')],
  3802: [/^VARCHAR$/, field('jsonb')],
};

/** Undefined if the server must parse such a value for such a column. */
export function binaryField(type: string, oid: number): BinaryField | undefined {
  const [takes, known] = FIELDS[oid] ?? [];
  return takes?.test(type) ? known : undefined;
}

const HEADER = Buffer.from('PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0', 'latin1');
const TRAILER = Buffer.of(255, 255);
const [LF, COMMA, MINUS, POINT, ZERO] = [10, 44, 45, 46, 48];
/** The most that a field takes besides its text. */
const FIELD_BYTES = 48;
/** Below this, a loop copies sooner than a call does. */
const SHORT_TEXT = 96;
const JSONB_VERSION = 1;
const NEGATIVE = 0x4000;

export class BinaryRows {
  nuls = 0;
  readonly #forms: readonly Form[];
  #output = Buffer.alloc(0);
  #view = new DataView(this.#output.buffer);
  #length = 0;

  constructor(fields: readonly BinaryField[]) {
    this.#forms = fields.map(({ form }) => form);
  }

  async *converted(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    yield HEADER;
    let rest: Buffer = Buffer.alloc(0);
    for await (const chunk of chunks) {
      const input = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
      [this.#output, this.#length] = [Buffer.alloc(0), 0];
      this.#reserve(Math.ceil(input.length * 1.5));
      rest = input.subarray(this.#addRows(input));
      if (this.#length > 0) yield this.#output.subarray(0, this.#length);
    }
    yield TRAILER;
  }

  /** Returns where the whole rows end. */
  #addRows(input: Buffer): number {
    const hasNuls = input.includes(0);
    for (let start = 0; ; ) {
      const [length, nuls] = [this.#length, this.nuls];
      const end = this.#addRow(input, start, hasNuls);
      if (end < 0) {
        [this.#length, this.nuls] = [length, nuls];
        return start;
      }
      start = end;
    }
  }

  /** Returns where the next row starts, or -1 if this one is not whole. */
  #addRow(input: Buffer, from: number, hasNuls: boolean): number {
    const forms = this.#forms;
    let at = from;
    this.#reserve(2);
    this.#view.setInt16(this.#length, forms.length);
    this.#length += 2;
    for (let index = 0; index < forms.length; index++) {
      const form = forms[index] as Form;
      const start = at;
      let number = 0;
      for (; at < input.length; at++) {
        const byte = input[at] as number;
        if (byte === COMMA || byte === LF) break;
        if (byte >= ZERO) number = number * 10 + (byte - ZERO);
      }
      const isText = form === 'text' || form === 'jsonb';
      const end = isText ? at + 1 + number : at;
      if (end >= input.length) return -1;
      this.#reserve(FIELD_BYTES + (end - at) * (hasNuls ? NUL_BYTES.length : 1));
      const head = this.#length;
      let size = -1;
      if (at > start && !isText) size = this.#putNumber(form, input, start, at, number);
      else if (at > start) size = this.#putText(form, input, at + 1, end, hasNuls);
      this.#view.setInt32(head, size);
      this.#length = head + 4 + Math.max(size, 0);
      at = end + 1;
    }
    return at;
  }

  /** Like `#putNumber`, it writes after the field's size, and returns that. */
  #putText(form: Form, input: Buffer, start: number, end: number, hasNuls: boolean): number {
    const output = this.#output;
    let to = this.#length + 4;
    if (form === 'jsonb') output[to++] = JSONB_VERSION;
    if (hasNuls) {
      const size = withoutNuls(input.subarray(start, end)).copy(output, to);
      this.nuls += (size - (end - start)) / 2;
      to += size;
    } else if (end - start > SHORT_TEXT) to += input.copy(output, to, start, end);
    else for (let at = start; at < end; at++) output[to++] = input[at] as number;
    return to - this.#length - 4;
  }

  /** `digits` is the field as a whole number without its sign, and is exact if it is a safe one. */
  #putNumber(form: Form, input: Buffer, start: number, end: number, digits: number): number {
    const view = this.#view;
    const to = this.#length + 4;
    const whole = input[start] === MINUS ? -digits : digits;
    switch (form) {
      case 'int8':
        view.setInt8(to, whole);
        return 1;
      case 'int16':
        view.setInt16(to, whole);
        return 2;
      case 'int32':
        view.setInt32(to, whole);
        return 4;
      case 'int64':
        if (digits > Number.MAX_SAFE_INTEGER) view.setBigInt64(to, BigInt(input.toString('latin1', start, end)));
        else {
          view.setInt32(to, Math.floor(whole / 2 ** 32));
          view.setUint32(to + 4, whole >>> 0);
        }
        return 8;
      case 'float':
        view.setFloat32(to, floatIn(input, start, end));
        return 4;
      case 'double':
        view.setFloat64(to, floatIn(input, start, end));
        return 8;
      case 'uuid':
        return this.#output.write(input.toString('latin1', start, end).replaceAll('-', ''), to, 'hex');
      default:
        return putNumeric(view, to, input, start, end);
    }
  }

  #reserve(bytes: number): void {
    if (this.#length + bytes <= this.#output.length) return;
    const larger = Buffer.allocUnsafeSlow(this.#length * 2 + bytes);
    this.#output.copy(larger, 0, 0, this.#length);
    [this.#output, this.#view] = [larger, new DataView(larger.buffer)];
  }
}

/** DuckDB's `nan` is no number to JavaScript either. */
const floatIn = (input: Buffer, start: number, end: number): number =>
  Number(input.toString('latin1', start, end).replace('inf', 'Infinity'));

/** A count of groups, the place of the first, a sign and a scale; then groups of four digits, from the point outwards. */
function putNumeric(view: DataView, to: number, input: Buffer, start: number, end: number): number {
  const first = input[start] === MINUS ? start + 1 : start;
  let point = first;
  while (point < end && input[point] !== POINT) point++;
  const scale = Math.max(0, end - point - 1);
  const [before, after] = [(point - first + 3) >> 2, (scale + 3) >> 2];
  view.setInt16(to, before + after);
  view.setInt16(to + 2, before - 1);
  view.setUint16(to + 4, first > start ? NEGATIVE : 0);
  view.setInt16(to + 6, scale);
  for (let group = 0; group < before + after; group++) {
    const from = point + (group - before) * 4 + (group < before ? 0 : 1);
    let value = 0;
    for (let at = from; at < from + 4; at++)
      value = value * 10 + (at >= first && at < end ? (input[at] as number) - ZERO : 0);
    view.setInt16(to + 8 + group * 2, value);
  }
  return 8 + (before + after) * 2;
}
