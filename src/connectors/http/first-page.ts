import { ConnectionError, DataError } from '../../support/errors.js';
import { statusOf } from './client.js';
import type { Paging } from './next-page.js';
import type { Page } from './page.js';
import { hasSameRecords, startsWith } from './page-overlap.js';
import type { MemberReader } from './record-text.js';
import { type ApiRequest, parameterOf, withParameter } from './request.js';

/** Finds out whether an API counts its pages or offsets from 0 or from 1. */

export interface Fetched {
  request: ApiRequest;
  page: Page;
}

const DEFAULT_LIMIT = 100;

export function withLimit(request: ApiRequest, { limit }: Paging): ApiRequest {
  return limit ? withParameter(request, limit, parameterOf(request, limit) ?? DEFAULT_LIMIT) : request;
}

/** `base` is set if the answers settle where the count starts, for the step's other requests. */
export async function findFirstPage(
  bare: ApiRequest,
  { page: pageName, offset }: Paging,
  get: (request: ApiRequest, attempts?: number) => Promise<Page>,
  keyOf: MemberReader | undefined,
): Promise<Fetched & { base?: number }> {
  const at = async (number: number, attempts?: number): Promise<Fetched> => {
    const request = withParameter(bare, (pageName ?? offset) as string, number);
    return { request, page: await get(request, attempts) };
  };
  const refused = (error: unknown): undefined => {
    if (!(error instanceof DataError)) throw error;
  };
  // To some servers 0 is a negative offset, on which they fail for good. The page that they give unasked tells.
  const atZero = (one: () => Promise<Fetched | undefined>): Promise<Fetched | undefined> =>
    at(0, 1).catch(async (error: unknown) => {
      if (!(error instanceof ConnectionError)) throw error;
      const [unasked, first] = [await get(bare).catch(refused), await one()];
      return first && unasked && hasSameRecords(unasked, first.page, keyOf) ? undefined : at(0);
    });
  if (offset) {
    // An API that counts from 1 and takes 0 for it just makes the next page overlap more.
    const zero = await atZero(() => at(1).catch(refused)).catch((error: unknown) => {
      if (![400, 416, 422].includes(statusOf(error) ?? 0)) throw error;
    });
    if (zero?.page.count) return { ...zero, base: 0 };
    const one = await at(1).catch((error: unknown) => (zero ? refused(error) : Promise.reject(error)));
    return one?.page.count ? { ...one, base: 1 } : ((zero ?? one) as Fetched);
  }

  let failure: unknown;
  const one = await at(1).catch((error: unknown) => {
    failure = error;
    return refused(error);
  });
  const zero = await atZero(async () => one).catch(refused);
  if (zero?.page.count && !(one?.page.count && startsWith(zero.page, one.page, keyOf)))
    return { ...zero, base: one?.page.count ? 0 : undefined };
  if (!one && !(zero && statusOf(failure))) throw failure;
  return one ? { ...one, base: one.page.count > 0 ? 1 : undefined } : (zero as Fetched);
}
