import { useEffect, useState } from 'preact/hooks';

export class Refusal extends Error {
  readonly needsToken: boolean;

  constructor(message: string, needsToken = false) {
    super(message);
    this.needsToken = needsToken;
  }
}

export function route(path: string, query: Record<string, string | undefined> = {}): string {
  return `${path}?${new URLSearchParams(Object.entries(query).filter((entry): entry is [string, string] => entry[1] !== undefined))}`;
}

export async function call<Answer>(
  path: string,
  options: { body?: object; signal?: AbortSignal } = {},
): Promise<Answer> {
  const { body, signal } = options;
  const response = await fetch(`api/${path}`, {
    method: body ? 'POST' : 'GET',
    headers: { authorization: `Bearer ${sessionStorage.getItem('token')}`, 'content-type': 'application/json' },
    body: body && JSON.stringify(body),
    signal,
  }).catch(() => Promise.reject(new Refusal('The server does not answer.')));
  const answer = await response.json();
  if (response.ok) return answer;
  throw new Refusal([answer.detail, answer.hint].filter(Boolean).join('\n'), response.status === 401);
}

export interface Fetched<Answer> {
  answer?: Answer;
  error?: Refusal;
}

/**
 * What a route gives. It is asked again when `version` changes, or after `every` milliseconds, and the last answer
 * stays meanwhile. An answer to another route is never shown.
 */
export function useFetched<Answer>(path: string | undefined, version: unknown = 0, every?: number): Fetched<Answer> {
  const [last, setLast] = useState<Fetched<Answer> & { path?: string }>({});
  useEffect(() => {
    if (path === undefined) return;
    const controller = new AbortController();
    const { signal } = controller;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const ask = async (): Promise<void> => {
      const outcome = await call<Answer>(path, { signal }).then(
        (answer) => ({ answer }),
        (error: Refusal) => ({ error }),
      );
      if (signal.aborted) return;
      setLast({ path, ...outcome });
      if (every) timer = setTimeout(ask, document.hidden ? every * 10 : every);
    };
    void ask();
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [path, version, every]);
  return last.path === path ? last : {};
}
