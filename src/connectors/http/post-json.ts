import { ConnectionError } from '../../support/errors.js';
import { withDeadline } from '../../support/scope.js';
import { Transport } from './transport.js';

const DEADLINE_MILLISECONDS = 10_000;

/** Tells a service of some things, in turn, and stops at the first that it does not take. */
export async function postJson(
  url: string,
  bodies: readonly unknown[],
  headers: Readonly<Record<string, string>> = {},
): Promise<void> {
  const transport = new Transport();
  const request = {
    url: new URL(url),
    method: 'POST',
    headers: { 'content-type': 'application/json', ...headers },
  } as const;
  try {
    for (const body of bodies) {
      const { statusCode = 0 } = await withDeadline(DEADLINE_MILLISECONDS, async () =>
        (await transport.send({ ...request, body: JSON.stringify(body) })).resume(),
      );
      if (statusCode >= 300) throw new ConnectionError(`it answered with status ${statusCode}`);
    }
  } finally {
    await transport.close();
  }
}
