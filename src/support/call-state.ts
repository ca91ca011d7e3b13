import { AsyncLocalStorage } from 'node:async_hooks';

interface Call {
  readonly outer?: Call;
}

const storage = new AsyncLocalStorage<Call>();
const processCall: Call = {};

/** Runs `work` with its own copy of every `perCall` value. */
export function asSeparateCall<T>(work: () => T): T {
  return storage.run({ outer: storage.getStore() ?? processCall }, work);
}

/**
 * A value that each `runPipeline` call has for itself, as the process has outside any call. `create` gets the value of
 * the enclosing call or the process.
 */
export function perCall<T>(create: (outer: T | undefined) => T): () => T {
  const values = new WeakMap<Call, T>();
  const valueIn = (call: Call): T => {
    if (!values.has(call)) values.set(call, create(call.outer && valueIn(call.outer)));
    return values.get(call) as T;
  };
  return () => valueIn(storage.getStore() ?? processCall);
}
