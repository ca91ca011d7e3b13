import { dirname } from 'node:path';
import { environment } from '../support/environment.js';
import { DEFAULT_WAREHOUSE } from '../warehouse/open.js';
import { findProjectFile, loadDotEnv } from './locate.js';

/** The warehouse for work that runs no project: the one named, the environment's, or that of the project in this folder. */
export async function chooseWarehouse(given: { warehouse?: string; project?: string }): Promise<string> {
  const { warehouse, project } = given;
  const file = findProjectFile(project);
  loadDotEnv(file ? dirname(file) : '.');
  const named = warehouse ?? (environment().ROWSMITH_WAREHOUSE || undefined);
  if (named || !(file ?? project)) return named ?? DEFAULT_WAREHOUSE;
  const { projectWarehouse } = await import('./load.js');
  return projectWarehouse(project);
}
