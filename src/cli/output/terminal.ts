import { Console } from 'node:console';
import { once } from 'node:events';

const COLORS = { red: 31, green: 32, yellow: 33, dim: 2, bold: 1 };
export type Color = keyof typeof COLORS;

export const isLive = Boolean(process.stderr.isTTY) && process.env.TERM !== 'dumb' && !process.env.CI;

export function paint(color: Color, text: string): string {
  return isLive && !process.env.NO_COLOR ? `\x1b[${COLORS[color]}m${text}\x1b[0m` : text;
}

/** Shows control characters other than line ends as escapes, so that data cannot control the terminal. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n]/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

/** Messages go to stderr, so that stdout holds only data. */
export function say(message: string): void {
  process.stderr.write(`${message}\n`);
}

/** Sends what users' code logs to stderr, where it cannot spoil the data. */
export function reserveStdout(): void {
  globalThis.console = new Console(process.stderr);
}

/** What the command has warned of outside any step. Under `--strict`, that stops it before it runs. */
export const commandWarnings: string[] = [];

export function sayWarning(message: string): void {
  commandWarnings.push(message);
  say(`${paint('yellow', 'warning:')} ${printable(message)}`);
}

export async function print(text: string): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, 'drain');
}

export function printJson(value: unknown): Promise<void> {
  return print(`${JSON.stringify(value, null, 2)}\n`);
}
