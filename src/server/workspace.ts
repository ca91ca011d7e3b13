import { HTTPException } from 'hono/http-exception';
import { pipelineOf } from '../api/call.js';
import { currentEngine } from '../engine/duckdb/instance.js';
import type { Overrides } from '../project/compile.js';
import { projectDirectory } from '../project/locate.js';
import { executePipeline } from '../run/execute/run-pipeline.js';
import type { Pipeline } from '../run/graph/pipeline.js';
import type { RunRecord, RunSettings } from '../run/state/run-record.js';
import { RunStore } from '../run/state/run-store.js';
import { environment } from '../support/environment.js';
import { explain } from '../support/errors.js';
import { currentScope, withScope } from '../support/scope.js';
import type { JobInput, JobName, JobResult } from './children.js';
import { inChild } from './children.js';
import { PulseSource } from './pulse.js';

/** The run that this server has started. */
interface Going {
  id?: string;
  stopping: AbortController;
  ended: Promise<unknown>;
}

/** The project that is served, and its runs. It is read afresh each time, so an edit needs no restart. */
export class Workspace {
  readonly store: RunStore;
  readonly pulse: PulseSource;
  readonly #project: string;
  readonly #overrides: Overrides;
  /** As it was before any `.env` was read, so that each child reads the file as it is then. */
  readonly #environment = environment();
  readonly #closing = new AbortController();
  readonly #children = new Set<Promise<unknown>>();
  #going: Going | undefined;

  constructor(project: string, overrides: Overrides) {
    this.#project = project;
    this.#overrides = overrides;
    this.store = new RunStore(projectDirectory(project));
    this.pulse = new PulseSource(this.store);
  }

  get goingId(): string | undefined {
    return this.#going?.id;
  }

  /** For SqlApp's routes, whose credentials stay in this process. */
  pipeline(): Promise<Pipeline> {
    return pipelineOf(this.#project, this.#overrides);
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
    onNews?: (news: never) => void,
  ): Promise<JobResult<Name>> {
    const request = {
      job,
      input,
      project: this.#project,
      overrides: this.#overrides,
      limits: currentEngine().settings,
    };
    const stopping = AbortSignal.any([signal, this.#closing.signal]);
    const child = inChild(request, this.#environment, stopping, onNews as (news: unknown) => void);
    this.#children.add(child);
    return child.finally(() => this.#children.delete(child)) as Promise<JobResult<Name>>;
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
    const run = this.run(id);
    if (run.settings.storage)
      throw new HTTPException(409, { message: 'this run needs its workers: use rowsmith retry' });
    return this.#launch((...control) => this.ask('retry', { run }, ...control));
  }

  follow(): Promise<string> {
    return this.#launch((...control) => this.ask('follow', undefined, ...control));
  }

  /** Interrupts the run that is going, and waits until it has ended. */
  async stop(): Promise<void> {
    this.#going?.stopping.abort();
    await this.#going?.ended;
  }

  async close(): Promise<void> {
    await Promise.all([this.stop(), this.pulse.close()]);
    this.#closing.abort();
    await Promise.allSettled(this.#children);
  }

  /** Resolves to the run's id once it has started. The run continues after the request has ended. */
  #launch(work: (signal: AbortSignal, onStart: (id: string) => void) => Promise<unknown>): Promise<string> {
    if (this.#going) throw new HTTPException(409, { message: 'a run is already going' });
    return new Promise((resolve, reject) => {
      const going: Going = { stopping: new AbortController(), ended: Promise.resolve() };
      const onStart = (id: string): void => {
        going.id = id;
        this.pulse.update({ going: id, fault: undefined });
        resolve(id);
      };
      this.#going = going;
      going.ended = work(going.stopping.signal, onStart)
        .catch((error: unknown) => {
          if (going.id) this.pulse.update({ fault: { id: going.id, message: explain(error) } });
          reject(error);
        })
        .finally(() => {
          this.#going = undefined;
          this.pulse.update({ going: undefined });
        });
    });
  }
}
