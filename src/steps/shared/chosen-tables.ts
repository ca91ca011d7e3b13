import { sourceAddress } from '../../connectors/databases/address.js';
import { isPattern } from '../../connectors/databases/table-patterns.js';
import { isPostgresUrl } from '../../connectors/postgres/url.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { ConfigError } from '../../support/errors.js';

/** In the warehouse's own database, a pattern for any schema would take the copies too, and copy them again. */
export function refuseCopyingCopies(
  url: string,
  tables: readonly string[],
  { warehouse: { label } }: RunContext,
): void {
  const open = tables.find((written) => isPattern(written) && !/^[^*]+\./.test(written));
  if (open && isPostgresUrl(url) && isPostgresUrl(label) && sourceAddress(url).split('?')[0] === sourceAddress(label))
    throw new ConfigError(`the source is the warehouse's own database, so ${open} would take the copies too`, {
      hint: `Name its schema, as in public.${open.replace(/^.*\./, '')}`,
    });
}
