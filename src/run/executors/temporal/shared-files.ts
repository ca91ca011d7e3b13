import { readFile } from 'node:fs/promises';
import type { Pipeline } from '../../graph/pipeline.js';
import { definitionOf, hashOf } from '../../state/fingerprint.js';
import type { RunEvent, RunRecord } from '../../state/run-record.js';
import { fileName } from '../../state/run-store.js';

/** What the command and the workers leave for each other in the run's storage. */

export interface Terms {
  record: RunRecord;
  isRetry: boolean;
  /** What each step remembered in the last run. */
  memories: Record<string, unknown>;
}

/** A task's events in its latest attempt. */
export type Account = RunEvent[];

export const TERMS_FILE = 'run.terms';
export const accountFile = (task: string): string => `${fileName(task)}.account`;
export const rejectsFile = (step: string): string => `${fileName(step)}.rejects`;

/** The same for two copies of a project, wherever they are: its steps, vars, code and SQL, but not its data. */
export async function projectHash({ name, steps, vars }: Pipeline): Promise<string> {
  const parts: unknown[] = [definitionOf({ name, vars })];
  for (const { action, ...step } of steps.values()) {
    const sources = ((await action.files?.()) ?? []).filter((path) => /\.([cm]?[jt]s|sql|ya?ml)$/i.test(path));
    const texts = await Promise.all(sources.map((path) => readFile(path, 'utf8').catch(() => '')));
    parts.push(
      definitionOf(step),
      texts.map((text) => text.replaceAll('\r\n', '\n')),
    );
  }
  return hashOf(parts);
}
