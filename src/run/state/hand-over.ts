import { ConfigError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import type { Ownership } from '../../warehouse/metadata/owners.js';
import { handOver } from '../../warehouse/metadata/owners.js';
import { openWarehouse } from '../../warehouse/open.js';
import type { Pipeline } from '../graph/pipeline.js';
import { targetOf } from '../graph/pipeline.js';
import { ProjectIdentity } from './project-identity.js';

/** Makes a project the owner of these of its models' tables and macros, or of all of them. Returns their names. */
export async function takeOwnership(pipeline: Pipeline, names: readonly string[] | 'all'): Promise<string[]> {
  const project = ProjectIdentity.of(pipeline);
  const own = new Map<string, Ownership>();
  for (const step of pipeline.steps.values()) {
    if (step.action.role !== 'model') continue;
    own.set(targetOf(step), { ...project.claimant(step.name), kind: 'model', name: targetOf(step), definition: '' });
    for (const { name } of step.action.model.macros)
      own.set(name, { ...project.claimant(''), kind: 'macro', name, definition: '' });
  }
  const taken = (names === 'all' ? [...own.keys()] : names).map((name) => {
    const found = own.get(folded(name));
    if (found) return found;
    throw new ConfigError(`the project has no macro "${name}", and no model that builds it`, {
      hint: suggest(name, own.keys()),
    });
  });
  await openWarehouse(pipeline.warehouse).transaction(async (transaction) => {
    for (const owner of taken) await handOver(transaction, owner);
  });
  return taken.map(({ name }) => name);
}
