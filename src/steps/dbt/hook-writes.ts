import { folded } from '../../support/names.js';
import type { DbtNode, Manifest } from './manifest.js';
import { idOfReference } from './manifest.js';
import type { RunValues } from './run-values.js';

/** Finds the models that a hook changes after dbt has built them. To keep one equal to its query would undo that. */

const WRITE = String.raw`\b(?:update|delete\s+from|(?:insert|replace|merge)\s+into|truncate(?:\s+table)?|alter\s+table(?:\s+if\s+exists)?|copy)\s+(?:only\s+)?`;
const PART = String.raw`(?:\{\{.*?\}\}|"[^"\n]+"|[\p{L}\p{N}_$])+`;
/** A statement that is put together as a string ends at its quote, and the table comes after that. */
const WRITES = new RegExp(String.raw`${WRITE}(?:["']\s*[~+]|(${PART}(?:\.${PART})*))`, 'gisu');
const REFERENCE = /\bref\s*\([^)]*\)/g;

/** What dbt runs for a node beside its query. What `on-run-start` does is gone once a table has been built anew. */
function statementsOf({
  resource_type: type,
  tags,
  config,
  raw_code: raw,
  compiled_code: compiled,
}: DbtNode): string[] {
  if (type === 'operation') return tags.includes('on-run-start') ? [] : [raw ?? '', compiled ?? ''];
  const hooks = [config['pre-hook'], config['post-hook']].flat() as ({ sql?: string } | undefined)[];
  return hooks.flatMap((hook) => hook?.sql ?? []);
}

/** The ids of the models that a node's hooks may write to. */
export function writtenByHooks(node: DbtNode, manifest: Manifest, values: RunValues): string[] {
  const own = statementsOf(node).join('\n;\n');
  if (own === '') return [];
  const text = [own, ...values.macrosBehind(own)].join('\n;\n');
  const referredIn = (jinja: string): string[] =>
    (jinja.match(REFERENCE) ?? []).flatMap((call) => idOfReference(call, manifest) ?? []);
  const named = (written: string): string[] => {
    const [name, schema] = folded(written.replace(/\{\{.*?\}\}/gs, '{}').replaceAll('"', ''))
      .split('.')
      .reverse();
    const isMeant = (one: DbtNode): boolean =>
      folded(one.alias ?? one.name) === name &&
      (!schema || schema.includes('{') || folded(one.schema ?? '') === schema);
    return Object.entries(manifest.nodes).flatMap(([id, one]) => (isMeant(one) ? id : []));
  };

  const ids = [...text.matchAll(WRITES)].flatMap(([, target]) => {
    if (target && /^\{\{-?\s*this\s*-?\}\}$/.test(target)) return [];
    if (target && !target.endsWith('}}')) return named(target);
    if (target && referredIn(target).length > 0) return referredIn(target);
    // A macro works the table out, so it may be any that the hook refers to or passes by name.
    return [...referredIn(text), ...[...own.matchAll(/(['"])([\w. ]+)\1/g)].flatMap(([, , name = '']) => named(name))];
  });
  return [...new Set(ids)].filter((id) => manifest.nodes[id]?.resource_type === 'model');
}
