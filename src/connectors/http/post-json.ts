import { withDeadline } from '../../support/scope.js';
import { withHttpClient } from './client.js';

const DEADLINE_MILLISECONDS = 10_000;

/** Tells a service of some things, in turn, and stops at the first that it does not take. */
export function postJson(
  address: string,
  bodies: readonly unknown[],
  headers: Readonly<Record<string, string>> = {},
): Promise<void> {
  const url = new URL(address);
  const request = { url, method: 'POST', headers: { 'content-type': 'application/json' } } as const;
  // The path of a webhook is its secret.
  return withHttpClient({ origin: url.origin, headers, retry: { attempts: 1 }, hidesPaths: true }, async (client) => {
    for (const body of bodies)
      await withDeadline(DEADLINE_MILLISECONDS, () =>
        client.fetch({ ...request, body: JSON.stringify(body) }, async () => {}),
      );
  });
}
