import { readdirSync, statSync } from 'node:fs';
import { basename, extname, join, resolve, sep } from 'node:path';
import { z } from 'zod';
import { shownPath } from '../../connectors/files/source.js';
import { text } from '../../project/option-types.js';
import type { Member } from '../../run/graph/step-kind.js';
import { OptionError, stepKind } from '../../run/graph/step-kind.js';
import type { RowsmithError } from '../../support/errors.js';
import { asRowsmithError, ConfigError, ProjectError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import type { HeaderKeys, ModelText } from './define.js';
import { headerKeys, modelMember, readModelFile } from './define.js';

const defaultKeys = headerKeys.omit({ into: true });

const isModelFile = (name: string): boolean =>
  /\.(sql|[cm]?[jt]s)$/i.test(name) && !/(^|[\\/])[._]|\.(d|test)\.[cm]?[jt]s$/.test(name);

export const models = stepKind({
  name: 'models',
  options: z.object({
    models: text.describe('A folder in which SCHEMA/NAME.sql builds SCHEMA.NAME.'),
    defaults: defaultKeys
      .catchall(defaultKeys)
      .optional()
      .describe("Default keys for every model. Those under a schema's name apply only to that schema."),
  }),
  async prepare({ models: location, defaults = {} }, site) {
    const folder = resolve(site.directory, location);
    if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory())
      throw new ConfigError(`there is no folder ${shownPath(folder)}`);
    const names = readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter(isModelFile).sort();
    if (names.length === 0)
      throw new ConfigError(`${shownPath(folder)} has no models`, { hint: 'Add one as SCHEMA/NAME.sql.' });
    const schemaOf = (name: string): string | undefined => (name.includes(sep) ? name.split(sep)[0] : undefined);
    const schemas = new Set(names.flatMap((name) => schemaOf(name) ?? []));
    const isKey = ([key]: [string, unknown]): boolean => Object.hasOwn(defaultKeys.shape, key);
    const stranger = Object.entries(defaults).find((entry) => !isKey(entry) && !schemas.has(entry[0]))?.[0];
    if (stranger)
      throw new OptionError(['defaults', stranger], `no model is in the schema "${stranger}"`, {
        hint: suggest(stranger, schemas),
      });
    const forAll = Object.fromEntries(Object.entries(defaults).filter(isKey));

    const problems: RowsmithError[] = [];
    const gathering = async <T>(work: () => Promise<T>): Promise<T[]> => {
      try {
        return [await work()];
      } catch (error) {
        problems.push(...(error instanceof ProjectError ? error.problems : [asRowsmithError(error)]));
        return [];
      }
    };
    const sources: ModelText[] = [];
    for (const name of names) {
      const [source] = await gathering(() => readModelFile(join(folder, name), site));
      const schema = schemaOf(name);
      const into = schema && `${schema}.${basename(name, extname(name))}`;
      if (source)
        sources.push({ ...source, keys: layered([{ into }, forAll, (schema && defaults[schema]) || {}, source.keys]) });
    }
    await site.dialect.parseAhead?.(sources.map(({ sql }) => sql));

    const members = new Map<string, Member>();
    for (const source of sources) {
      await gathering(async () => {
        const place = { file: shownPath(source.files[0] as string) };
        if (!source.keys.into)
          throw new ConfigError('a model needs a schema', {
            place,
            hint: "Move the file into a folder with the schema's name.",
          });
        const member = await modelMember(undefined, source, site);
        if (members.has(folded(member.name)))
          throw new ConfigError(`another file builds ${member.name} too`, { place });
        members.set(folded(member.name), member);
      });
    }
    // A mistake in a macro is met by every model.
    if (problems.length > 0)
      throw new ProjectError([...new Map(problems.map((problem) => [problem.message, problem])).values()]);
    return { members: [...members.values()], checksHint: "Put checks in a model's header, or under defaults." };
  },
});

/** A later layer's keys win, but tags and steps to wait for add up. A default that only a table can take passes over a view. */
function layered(layers: readonly HeaderKeys[]): HeaderKeys {
  const keys: HeaderKeys = Object.assign({}, ...layers);
  const [tags, after] = [layers.flatMap((layer) => layer.tags ?? []), layers.flatMap((layer) => layer.after ?? [])];
  const own = layers.at(-1);
  return { ...keys, tags, after, ...(keys.materialize === 'view' && { refresh: own?.refresh, indexes: own?.indexes }) };
}
