import { HTTPException } from 'hono/http-exception';
import { kinds } from '../api/step-kinds.js';
import type { Overrides } from '../project/compile.js';
import { loadProject } from '../project/load.js';
import { projectDirectory } from '../project/locate.js';
import { pipelineOfRun } from '../project/resume.js';
import { checkRetryable, executePipeline, type RunRequest } from '../run/execute/run-pipeline.js';
import type { Pipeline } from '../run/graph/pipeline.js';
import type { RunRecord, RunSettings } from '../run/state/run-record.js';
import { RunStore } from '../run/state/run-store.js';
import { explain } from '../support/errors.js';
import { currentScope, withScope } from '../support/scope.js';

/** The project that is served, and its runs. It is read afresh each time, so an edit needs no restart. */
export class Workspace {
  readonly store: RunStore;
  readonly #project: string | undefined;
  readonly #overrides: Overrides;
  readonly #stopping = new AbortController();
  readonly #warn = currentScope().warn;
  #running: Promise<unknown> | undefined;

  constructor(project: string | undefined, overrides: Overrides) {
    this.#project = project;
    this.#overrides = overrides;
    this.store = new RunStore(projectDirectory(project));
  }

  pipeline(): Promise<Pipeline> {
    return loadProject(this.#project, kinds, this.#overrides);
  }

  /** Only a run that the store lists, so that an id never names another path. */
  run(id: string): RunRecord {
    const record = this.store.ids().includes(id) ? this.store.folder(id).read() : undefined;
    if (record) return record;
    throw new HTTPException(404, { message: 'there is no such run' });
  }

  start(pipeline: Pipeline, settings: RunSettings): Promise<RunRecord> {
    return this.#launch(pipeline, { settings });
  }

  async retry(id: string): Promise<RunRecord> {
    const resume = this.run(id);
    checkRetryable(this.store, resume);
    if (resume.settings.storage)
      throw new HTTPException(409, { message: 'this run needs its workers: use rowsmith retry' });
    const directory = projectDirectory(this.#project);
    return this.#launch(await pipelineOfRun(resume, directory, kinds, this.#overrides), { resume });
  }

  /** Interrupts the running run, and waits until that is recorded. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#running;
  }

  /** Resolves once the run has started. The run continues after the request has ended. */
  #launch(pipeline: Pipeline, request: RunRequest): Promise<RunRecord> {
    const [latest] = this.store.records();
    if (this.#running || (latest?.status === 'running' && latest.pipeline === pipeline.name))
      throw new HTTPException(409, { message: 'a run is already going' });
    const { signal } = this.#stopping;
    return new Promise((resolve, reject) => {
      const onEvent: RunRequest['onEvent'] = (_, record) => resolve(record);
      this.#running = withScope({ signal }, () => executePipeline(pipeline, { ...request, signal, onEvent }))
        .then(resolve, (error) => {
          this.#warn(explain(error));
          reject(error);
        })
        .finally(() => {
          this.#running = undefined;
        });
    });
  }
}
