import { createRequire } from 'node:module';
import { ConfigError, codeOf } from '../../support/errors.js';

/** Loads optional peers, which are too heavy to install for everyone. A missing one gets its install command. */
export async function withPeers<T>(purpose: string, packages: readonly string[], load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (error) {
    if (!/MODULE_NOT_FOUND$/.test(codeOf(error) ?? '')) throw error;
    const { peerDependencies } = createRequire(import.meta.url)('../../../package.json') as {
      peerDependencies: Record<string, string>;
    };
    const tested = packages.map((name) => `${name}@${peerDependencies[name]?.replace('^', '')}`);
    throw new ConfigError(`${purpose} needs ${packages.join(', ')}`, {
      hint: `Install beside Rowsmith (with -g if Rowsmith is global): npm install --save-exact ${tested.join(' ')}`,
    });
  }
}
