import { dirname } from 'node:path';
import { findProjectFile, loadDotEnv } from '../../project/locate.js';
import { DEFAULT_WAREHOUSE } from '../../warehouse/open.js';
import type { WarehouseFlags } from './common.js';

/** The warehouse for a command that runs no project: the flag's, the environment's, or that of the project in this folder. */
export async function chooseWarehouse({ warehouse, project }: WarehouseFlags & { project?: string }): Promise<string> {
  const file = findProjectFile(project);
  loadDotEnv(file ? dirname(file) : '.');
  const named = warehouse ?? (process.env.ROWSMITH_WAREHOUSE || undefined);
  if (named || !(file ?? project)) return named ?? DEFAULT_WAREHOUSE;
  const { projectWarehouse } = await import('../../project/load.js');
  return projectWarehouse(project);
}
