/** The one grammar of durations, such as `500ms`, `1.5h` or `18mo`. Each use may refuse the units that it cannot mean. */

const UNITS = {
  ms: 1,
  s: 1000,
  m: 60_000,
  min: 60_000,
  h: 3_600_000,
  d: 86_400_000,
  w: 604_800_000,
  mo: 2_629_800_000,
  y: 31_557_600_000,
};

export const DURATION = new RegExp(String.raw`^(\d+(?:\.\d+)?) ?(${Object.keys(UNITS).join('|')})$`);

export interface Duration {
  amount: number;
  unit: keyof typeof UNITS;
  /** With months and years of average length. */
  milliseconds: number;
}

export function parseDuration(text: string): Duration | undefined {
  const match = DURATION.exec(text);
  if (!match) return undefined;
  const [amount, unit] = [Number(match[1]), match[2] as Duration['unit']];
  return { amount, unit, milliseconds: amount * UNITS[unit] };
}
