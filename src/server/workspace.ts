import { relative } from 'node:path';
import { watch } from 'chokidar';
import { HTTPException } from 'hono/http-exception';
import { kinds } from '../api/step-kinds.js';
import { currentEngine } from '../engine/duckdb/instance.js';
import type { Overrides } from '../project/compile.js';
import { loadProject } from '../project/load.js';
import { projectDirectory } from '../project/locate.js';
import { checkRetryable, executePipeline } from '../run/execute/run-pipeline.js';
import type { Pipeline } from '../run/graph/pipeline.js';
import type { RunRecord, RunSettings } from '../run/state/run-record.js';
import { RunStore } from '../run/state/run-store.js';
import { explain } from '../support/errors.js';
import { currentScope, withScope } from '../support/scope.js';
import type { JobInput, JobName, JobResult } from './children.js';
import { inChild } from './children.js';

/** What changes without changing the project. */
const UNWATCHED = /(^|[\\/])(\.rowsmith|\.git|\.tmp|node_modules)([\\/]|$)|\.duckdb(\.|$)|(^|[\\/])\.rowsmith-/;

/** The run that this server has started. */
interface Going {
  id?: string;
  stopping: AbortController;
  ended: Promise<unknown>;
}

/** The project that is served, and its runs. It is read afresh each time, so an edit needs no restart. */
export class Workspace {
  readonly store: RunStore;
  /** Rises whenever a file of the project changes. */
  edition = 0;
  /** Why the process of a run ended without recording it. */
  fault: { id: string; message: string } | undefined;
  readonly #project: string | undefined;
  readonly #overrides: Overrides;
  /** As it was before any `.env` was read, so that each child reads the file as it is then. */
  readonly #environment = { ...process.env };
  readonly #closing = new AbortController();
  readonly #warn = currentScope().warn;
  readonly #watcher;
  #going: Going | undefined;

  constructor(project: string | undefined, overrides: Overrides) {
    this.#project = project;
    this.#overrides = overrides;
    this.store = new RunStore(projectDirectory(project));
    const { directory } = this.store;
    this.#watcher = watch(directory, {
      ignoreInitial: true,
      ignored: (path) => UNWATCHED.test(relative(directory, path)),
    })
      .on('all', () => this.edition++)
      .on('error', (error) => this.#warn(`edits may go unnoticed: ${explain(error)}`));
  }

  get goingId(): string | undefined {
    return this.#going?.id;
  }

  /** For SqlApp's routes, whose credentials stay in this process. */
  pipeline(): Promise<Pipeline> {
    return loadProject(this.#project, kinds, this.#overrides);
  }

  /** Only a run that the store lists, so that an id never names another path. */
  run(id: string): RunRecord {
    const record = this.store.ids().includes(id) ? this.store.folder(id).read() : undefined;
    if (record) return record;
    throw new HTTPException(404, { message: 'there is no such run' });
  }

  ask<Name extends JobName>(
    job: Name,
    input: JobInput<Name>,
    signal = currentScope().signal,
    onStart?: (id: string) => void,
  ): Promise<JobResult<Name>> {
    const request = {
      job,
      input,
      project: this.#project,
      overrides: this.#overrides,
      limits: currentEngine().settings,
    };
    return inChild(request, this.#environment, AbortSignal.any([signal, this.#closing.signal]), onStart) as Promise<
      JobResult<Name>
    >;
  }

  async start(pipeline: Pipeline, settings: RunSettings): Promise<RunRecord> {
    const work = (signal: AbortSignal, onStart: (id: string) => void): Promise<unknown> =>
      withScope({ signal }, () => executePipeline(pipeline, { settings, signal, onStart: ({ id }) => onStart(id) }));
    return this.run(await this.#launch(work));
  }

  startProject(select: string[] | undefined): Promise<string> {
    return this.#launch((...control) => this.ask('run', { select }, ...control));
  }

  retry(id: string): Promise<string> {
    const resume = this.run(id);
    checkRetryable(this.store, resume);
    if (resume.settings.storage)
      throw new HTTPException(409, { message: 'this run needs its workers: use rowsmith retry' });
    return this.#launch((...control) => this.ask('retry', { resume }, ...control));
  }

  /** Interrupts the run that is going, and waits until it has ended. */
  async stop(): Promise<void> {
    this.#going?.stopping.abort();
    await this.#going?.ended;
  }

  async close(): Promise<void> {
    await Promise.all([this.stop(), this.#watcher.close()]);
    this.#closing.abort();
  }

  /** Resolves to the run's id once it has started. The run continues after the request has ended. */
  #launch(work: (signal: AbortSignal, onStart: (id: string) => void) => Promise<unknown>): Promise<string> {
    if (this.#going) throw new HTTPException(409, { message: 'a run is already going' });
    return new Promise((resolve, reject) => {
      const going: Going = { stopping: new AbortController(), ended: Promise.resolve() };
      const onStart = (id: string): void => {
        [going.id, this.fault] = [id, undefined];
        resolve(id);
      };
      this.#going = going;
      going.ended = work(going.stopping.signal, onStart)
        .catch((error: unknown) => {
          if (going.id) this.fault = { id: going.id, message: explain(error) };
          reject(error);
        })
        .finally(() => {
          this.#going = undefined;
        });
    });
  }
}
