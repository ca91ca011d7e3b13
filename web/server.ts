import { useEffect, useRef, useState } from 'preact/hooks';

export class Refusal extends Error {
  readonly needsToken: boolean;

  constructor(message: string, needsToken = false) {
    super(message);
    this.needsToken = needsToken;
  }
}

const SILENCE = 'The server does not answer.';
const RECONNECT_MILLISECONDS = 1500;

export function route(path: string, query: Record<string, string | string[] | undefined> = {}): string {
  const pairs = Object.entries(query).flatMap(([name, values = []]) => [values].flat().map((value) => [name, value]));
  return `${path}?${new URLSearchParams(pairs)}`;
}

async function request(path: string, { body, signal }: { body?: object; signal?: AbortSignal }): Promise<Response> {
  const token = encodeURIComponent(sessionStorage.getItem('token') ?? '');
  const response = await fetch(`api/${path}`, {
    method: body ? 'POST' : 'GET',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
    body: body && JSON.stringify(body),
    signal,
  }).catch(() => Promise.reject(new Refusal(SILENCE)));
  if (response.ok) return response;
  const { detail = SILENCE, hint } = await response.json().catch(() => ({}));
  throw new Refusal([detail, hint].filter(Boolean).join('\n'), response.status === 401);
}

export async function call<Answer>(
  path: string,
  options: { body?: object; signal?: AbortSignal } = {},
): Promise<Answer> {
  return (await request(path, options)).json();
}

export interface Fetched<Answer> {
  answer?: Answer;
  error?: Refusal;
}

/**
 * What a route gives. It is asked again when `version` changes, and the last answer stays meanwhile. A request that is
 * under way is let finish, or a busy project would never get one. An answer to another route is never shown.
 */
export function useFetched<Answer>(path: string | undefined, version: unknown = 0): Fetched<Answer> {
  const [last, setLast] = useState<Fetched<Answer> & { path?: string }>({});
  const askAgain = useRef(() => {});
  useEffect(() => {
    if (path === undefined) return;
    const controller = new AbortController();
    const { signal } = controller;
    let [isAsking, isWanted] = [false, false];
    askAgain.current = async () => {
      isWanted = true;
      while (isWanted && !isAsking && !signal.aborted) {
        [isAsking, isWanted] = [true, false];
        const outcome = await call<Answer>(path, { signal }).then(
          (answer) => ({ answer }),
          (error: Refusal) => ({ error }),
        );
        if (!signal.aborted) setLast({ path, ...outcome });
        isAsking = false;
      }
    };
    return () => controller.abort();
  }, [path]);
  useEffect(() => askAgain.current(), [path, version]);
  return last.path === path ? last : {};
}

/** `EventSource` cannot send the token. */
async function readEvents(path: string, signal: AbortSignal, onEvent: (event: never) => void): Promise<never> {
  const reader = (await request(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (;;) {
    const piece = await reader?.read().catch(() => undefined);
    if (!piece || piece.done) throw new Refusal(SILENCE);
    const messages = (rest + piece.value).split('\n\n');
    rest = messages.pop() ?? '';
    for (const message of messages) {
      const event = JSON.parse(message.replace(/^data: /, ''));
      if (event.detail) throw new Refusal(event.detail);
      onEvent(event as never);
    }
  }
}

/**
 * Hears a route's events, and gives why it cannot. It connects again if the server was lost, and when `version` changes.
 * A hidden page lets go, since a browser allows only six connections to a host.
 */
export function useEvents<Event>(
  path: string | undefined,
  onEvent: (event: Event) => void,
  version: unknown = 0,
): Refusal | undefined {
  const [error, setError] = useState<Refusal>();
  const [isHidden, setHidden] = useState(false);
  const [attempts, setAttempts] = useState(0);
  useEffect(() => {
    const update = (): void => setHidden(document.hidden);
    document.addEventListener('visibilitychange', update);
    return () => document.removeEventListener('visibilitychange', update);
  }, []);
  useEffect(() => {
    if (path === undefined || isHidden) return;
    const controller = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;
    const hear = (event: Event): void => {
      setError(undefined);
      onEvent(event);
    };
    readEvents(path, controller.signal, hear).catch((refusal: Refusal) => {
      if (controller.signal.aborted) return;
      setError(refusal);
      if (refusal.message === SILENCE) timer = setTimeout(() => setAttempts(attempts + 1), RECONNECT_MILLISECONDS);
    });
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [path, version, isHidden, attempts]);
  return error;
}
