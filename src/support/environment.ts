import { perCall } from './call-state.js';

/** The variables that the current call's `.env` files set. */
const ownVariables = perCall<Map<string, string>>((outer) => new Map(outer));
/** What any call's `.env` has put into `process.env`. */
const exported = new Map<string, string>();

/** The process's environment with the current call's `.env`, and without those of other calls. */
export function environment(): NodeJS.ProcessEnv {
  const variables = { ...process.env };
  for (const [name, value] of exported) {
    if (variables[name] !== value) continue;
    const own = ownVariables().get(name);
    if (own === undefined) delete variables[name];
    else variables[name] = own;
  }
  return variables;
}

/** Sets a variable for the current call. It goes into `process.env` too, where users' code and libraries look. */
export function setVariable(name: string, value: string): void {
  ownVariables().set(name, value);
  exported.set(name, value);
  process.env[name] = value;
}
