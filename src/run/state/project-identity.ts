import { existsSync, realpathSync, statSync } from 'node:fs';
import { hostname } from 'node:os';
import { dirname, relative, resolve } from 'node:path';
import type { Claimant, Home, Owner } from '../../support/owner.js';
import { isUrl } from '../../warehouse/open.js';
import type { Pipeline } from '../graph/pipeline.js';
import { RunStore } from './run-store.js';

/**
 * Tells a project that has been moved, renamed or checked out again from another one. A project is known by its name;
 * its home settles the cases in which the name has changed, or is only that of its folder.
 */

/** `vanished` is a project of another name that is no longer where it was, and so may or may not have become this one. */
export type Kinship = 'same' | 'vanished' | 'other';

const environmentOf = (project: string): string | undefined => /@([a-z]\w*)$/.exec(project)?.[1];
const withoutEnvironment = (project: string): string => project.replace(/@[a-z]\w*$/, '');
const realPath = (path: string): string | undefined => (existsSync(path) ? realpathSync(path) : undefined);

export class ProjectIdentity {
  static readonly #known = new WeakMap<Pipeline, ProjectIdentity>();

  readonly home: Home;
  readonly #pipeline: Pipeline;
  /** What the paths of homes are relative to. */
  readonly #base: string | undefined;
  #formerNames: Set<string> | undefined;

  private constructor(pipeline: Pipeline) {
    const { warehouse, directory, source } = pipeline;
    const path = source.file ?? directory;
    const folder = statSync(directory, { bigint: true, throwIfNoEntry: false });
    this.#pipeline = pipeline;
    this.#base = isUrl(warehouse) ? undefined : dirname(warehouse);
    this.home = {
      host: hostname(),
      path: this.#base ? relative(this.#base, path) || '.' : path,
      inode: `${folder?.ino}-${folder?.birthtimeNs}`,
    };
  }

  static of(pipeline: Pipeline): ProjectIdentity {
    const identity = ProjectIdentity.#known.get(pipeline) ?? new ProjectIdentity(pipeline);
    ProjectIdentity.#known.set(pipeline, identity);
    return identity;
  }

  claimant(step: string): Claimant {
    const { name: project, steps } = this.#pipeline;
    const isSameProject = (other: Owner): boolean => this.kinship(other) !== 'other';
    const isSameStep = (other: Owner): boolean =>
      isSameProject(other) && (other.step === step || !steps.has(other.step));
    return { project, step, home: this.home, isSameProject, isSameStep };
  }

  kinship({ project, home }: Owner): Kinship {
    const { name, isNamed, warehouse, directory } = this.#pipeline;
    if (environmentOf(project) !== environmentOf(name)) return 'other';
    const holdsWarehouse = this.#base !== undefined && !relative(directory, warehouse).startsWith('..');
    if (!home) return project === name || holdsWarehouse || this.#hasRunAs(project) ? 'same' : 'other';

    const isOnThisHost = home.host === this.home.host;
    // Containers may each have another project at one path.
    if (home.path === this.home.path && (isOnThisHost || holdsWarehouse)) return 'same';
    const isElsewhere = this.#placeOf(home) !== undefined;
    if (project === name) return isNamed || !isElsewhere ? 'same' : 'other';
    if (isElsewhere) return 'other';
    if ((isOnThisHost && home.inode === this.home.inode) || this.#hasRunAs(project)) return 'same';
    return isOnThisHost ? 'vanished' : 'other';
  }

  /** Whether a relative path means one file or folder here, and another at a home that is still there. */
  meansAnotherFile(path: string, { home }: Owner): boolean {
    const place = home && this.#placeOf(home);
    const theirs = place && realPath(resolve(statSync(place).isFile() ? dirname(place) : place, path));
    return theirs !== undefined && theirs !== realPath(resolve(this.#pipeline.directory, path));
  }

  /** Undefined if nothing is there now, or it is this project, as through a link. */
  #placeOf({ host, path }: Home): string | undefined {
    const { source, directory } = this.#pipeline;
    const place = host === this.home.host ? realPath(resolve(this.#base ?? '', path)) : undefined;
    return place === realPath(source.file ?? directory) ? undefined : place;
  }

  #hasRunAs(project: string): boolean {
    this.#formerNames ??= new Set(
      Array.from(new RunStore(this.#pipeline.directory).records(), ({ pipeline }) => withoutEnvironment(pipeline)),
    );
    return this.#formerNames.has(withoutEnvironment(project));
  }
}
