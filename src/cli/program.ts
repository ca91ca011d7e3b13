import { createRequire } from 'node:module';
import { Command } from 'commander';

type Loaders = Record<string, () => Promise<{ command: Command }>>;

/** By the job that they serve. Only the command that is asked for is loaded, which keeps start-up short. */
const GROUPS: Record<string, Loaders> = {
  'Start a project:': {
    init: () => import('./commands/init.js'),
    schema: () => import('./commands/schema.js'),
    types: () => import('./commands/types.js'),
  },
  'Run it:': {
    run: () => import('./commands/run.js'),
    retry: () => import('./commands/retry.js'),
    backfill: () => import('./commands/backfill.js'),
    worker: () => import('./commands/worker.js'),
  },
  'Try a change:': {
    plan: () => import('./commands/plan.js'),
    show: () => import('./commands/show.js'),
    test: () => import('./commands/test.js'),
    diff: () => import('./commands/diff.js'),
    env: () => import('./commands/env.js'),
  },
  'Look at it:': {
    sql: () => import('./commands/sql.js'),
    runs: () => import('./commands/runs.js'),
    lineage: () => import('./commands/lineage.js'),
    verify: () => import('./commands/verify.js'),
    serve: () => import('./commands/serve.js'),
    docs: () => import('./commands/docs.js'),
  },
  'Look after sources and records:': {
    state: () => import('./commands/state.js'),
    discover: () => import('./commands/discover.js'),
    sync: async () => ({ command: (await import('./commands/resync.js')).sync }),
    endsync: async () => ({ command: (await import('./commands/resync.js')).endsync }),
    track: () => import('./commands/track.js'),
    'drop-slot': () => import('./commands/drop-slot.js'),
    erase: () => import('./commands/erase.js'),
  },
  'Do one job, with no project:': {
    load: () => import('./commands/load.js'),
    derive: () => import('./commands/derive.js'),
    map: () => import('./commands/map.js'),
    template: () => import('./commands/template.js'),
    crawl: () => import('./commands/crawl.js'),
  },
  'Get help:': {
    completion: () => import('./commands/completion.js'),
  },
};

/** With all commands, unless `asked` names one that needs no others. */
export async function buildProgram(asked = ''): Promise<Command> {
  const { version, description } = createRequire(import.meta.url)('../../package.json');
  const program = new Command('rowsmith')
    .description(description)
    .version(version)
    .enablePositionalOptions()
    .exitOverride();
  const all = Object.entries(GROUPS).flatMap(([group, loaders]) =>
    Object.entries(loaders).map(([name, load]) => ({ group, name, load })),
  );
  const only = all.filter(({ name }) => name === asked && name !== 'completion');
  for (const { group, load } of only.length > 0 ? only : all) {
    const { command } = await load();
    program.addCommand(command.helpGroup(group).copyInheritedSettings(program));
  }
  return program.commandsGroup('Get help:').helpCommand(true);
}
