import { contentHash } from '../../connectors/files/landing-folder.js';
import type { SourceFile } from '../../connectors/files/source.js';
import type { RunContext } from '../../run/graph/step-kind.js';
import { hashOf } from '../../run/state/fingerprint.js';
import { someOf } from '../../support/messages.js';

/**
 * For a glob whose rows are appended: warns of the files that its last load had too. The context that is returned keeps
 * the files with the step's schema, which is stored only if the load is.
 */
export async function warnOfRepeatedFiles(sources: readonly SourceFile[], context: RunContext): Promise<RunContext> {
  const before = new Set(((await context.recall()) as { files?: string[] } | undefined)?.files);
  const files: string[] = [];
  for (const source of sources)
    files.push(hashOf([source.name ?? source.label, await contentHash(source)]).slice(0, 16));
  const repeated = sources.filter((_, index) => before.has(files[index] as string)).map(({ label }) => label);
  if (repeated.length > 0)
    context.log.warn(
      `${someOf(repeated)} has been appended before, so its rows are doubled; only_new: true loads each file once`,
    );
  return { ...context, remember: (schema) => context.remember({ ...(schema as object), files }) };
}
