import { fileURLToPath } from 'node:url';
import type { PackSource } from './project/mapping/load.js';

/** The pack for mappings that name their `sis`. It is loaded only when one does. */
export const packs: PackSource = {
  folder: fileURLToPath(new URL('../assets/mappings', import.meta.url)),
  load: async () => (await import('./roster/pack.js')).rosterPack,
};
