import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';
import { pipeline } from 'node:stream/promises';
import { type Relation, refuseChanges } from '../../engine/frame/relation.js';
import { readTexts } from '../../engine/frame/rows.js';
import { jsonLinesSql } from '../../engine/json/output.js';
import { RowsmithError } from '../../support/errors.js';
import { Program } from './child-process.js';
import { schemaOf } from './schema.js';
import { type Config, readConfig } from './tap.js';

/** Feeds streams to a target. They count as delivered only if it echoes the state that follows them. */
export async function feedTarget(
  command: readonly string[],
  config: Config | undefined,
  streams: ReadonlyMap<string, Relation>,
): Promise<number> {
  const receipt = randomUUID();
  let rows = 0;
  async function* messages(): AsyncGenerator<string> {
    for (const [stream, relation] of streams) {
      refuseChanges(relation, 'a Singer target');
      yield `${JSON.stringify({ type: 'SCHEMA', stream, schema: schemaOf(relation.columns), key_properties: relation.key })}\n`;
      const start = `{"type":"RECORD","stream":${JSON.stringify(stream)},"record":`;
      for await (const records of readTexts(await jsonLinesSql(relation.sql))) {
        rows += records.length;
        yield records.map((record) => `${start}${record}}\n`).join('');
      }
    }
    yield `${JSON.stringify({ type: 'STATE', value: { bookmarks: { rowsmith: { receipt } } } })}\n`;
  }

  const program = new Program(command, { config: config && (await readConfig(config)) });
  let wasEchoed = false;
  createInterface({ input: program.child.stdout }).on('line', (line) => {
    wasEchoed ||= line.includes(receipt);
  });
  try {
    await pipeline(messages, program.child.stdin).catch((error: unknown) => {
      // A closed pipe means that the target has died, and its own words say more.
      if (error instanceof RowsmithError) throw error;
    });
    await program.finished();
    if (!wasEchoed) throw program.failure('ended without echoing the last state, so the rows may not have been stored');
    return rows;
  } finally {
    await program.stop();
  }
}
