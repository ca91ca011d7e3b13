import { fileURLToPath } from 'node:url';
import type { PackSource } from './project/mapping/load.js';
import type { ReadyApp } from './sql-app/step.js';

/** The pack for mappings that name their `sis`. It is loaded only when one does. */
export const packs: PackSource = {
  folder: fileURLToPath(new URL('../assets/mappings', import.meta.url)),
  load: async () => (await import('./roster/pack.js')).rosterPack,
};

export const readyApp: ReadyApp = async (kind) => new (await import('./catalog/apps.js')).READY_APPS[kind]();
