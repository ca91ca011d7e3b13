import { fileURLToPath } from 'node:url';
import type { ReadyApp } from '../packs/catalog/app/step.js';
import type { PackSource } from '../project/mapping-file/load.js';

/** The pack for mappings that name their `sis`. It is loaded with the first mapping. */
export const packs: PackSource = {
  folder: fileURLToPath(new URL('../../assets/mappings', import.meta.url)),
  load: async () => (await import('../packs/roster/pack.js')).rosterPack,
};

export const readyApp: ReadyApp = async (kind) =>
  new (await import('../packs/catalog/built-in-apps.js')).READY_APPS[kind]();
