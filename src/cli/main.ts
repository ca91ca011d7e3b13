#!/usr/bin/env node
import module from 'node:module';
import { loadDuckDb, startEngine } from '../engine/duckdb/instance.js';

/** The command's start, which loads as little as it can before DuckDB begins to open on another thread. */

const NEEDS_ENGINE = /^(load|run|retry|backfill|plan|show|test|sql|verify|derive|map|template)$/;

// Node 22 and later can keep compiled code from one start to the next.
(module as { enableCompileCache?(): void }).enableCompileCache?.();
if (NEEDS_ENGINE.test(process.argv[2] ?? '')) {
  startEngine({ readsCatalog: true });
  // The first query reports a failure.
  await loadDuckDb().catch(() => {});
}
await import('./process.js');
