// Preloaded into Temporal workers. Each would spend three seconds in webpack on the same workflow, so the first
// worker of a test run keeps its bundle for the others.
const { existsSync, readFileSync, renameSync, writeFileSync } = require('node:fs');
const { WorkflowCodeBundler } = require('@temporalio/worker/lib/workflow/bundler');

const file = process.env.ROWSMITH_TEST_BUNDLE;
const { createBundle } = WorkflowCodeBundler.prototype;

WorkflowCodeBundler.prototype.createBundle = async function () {
  if (existsSync(file)) return JSON.parse(readFileSync(file, 'utf8'));
  const bundle = await createBundle.call(this);
  writeFileSync(`${file}.${process.pid}`, JSON.stringify(bundle));
  renameSync(`${file}.${process.pid}`, file);
  return bundle;
};
