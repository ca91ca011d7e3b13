// Replaces the entry points in dist/ with bundles. Loading hundreds of small files is half of a short command's time.
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { relative, sep } from 'node:path';
import { build } from 'rolldown';

/** Each bundle, and the module that it is made from. */
const ENTRY_POINTS = {
  'cli/main': 'dist/cli/main.js',
  'server/child': 'dist/server/child.js',
  index: 'dist/index.js',
  'catalog/index': 'dist/packs/catalog/index.js',
  'roster/index': 'dist/packs/roster/index.js',
  testing: 'dist/api/testing.js',
};
/** The libraries that every command loads. All others stay where npm put them. */
const INLINED = ['@duckdb/node-api', 'commander', 'fastest-levenshtein', 'p-limit', 'yaml', 'yocto-queue', 'zod'];

const { dependencies, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const installed = Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => !INLINED.includes(name));

/** A module finds its assets from its own place in dist/, whichever bundle it ends up in. */
const keepModuleUrls = {
  name: 'keep-module-urls',
  transform(code, path) {
    const own = relative('.', path).replaceAll(sep, '/');
    if (!own.startsWith('dist/')) return undefined;
    return code.replaceAll('import.meta.url', `new URL('${own}', import.meta.resolve('rowsmith/package.json')).href`);
  },
};

/** V8 parses an arrow function twice if it runs, but a function in brackets once. Rolldown wraps CommonJS in the former. */
const parseOnce = {
  name: 'parse-once',
  renderChunk: (code) => code.replace(/(?<=__commonJSMin\(\()(\([^)]*\)) => \{/g, 'function $1 {'),
};

await build({
  input: ENTRY_POINTS,
  platform: 'node',
  external: (id) => installed.some((name) => id === name || id.startsWith(`${name}/`)),
  plugins: [keepModuleUrls, parseOnce],
  output: {
    dir: 'dist',
    chunkFileNames: 'chunks/[name]-[hash].js',
    comments: false,
    // What nearly every command needs goes into two files. Each takes along all that it imports.
    codeSplitting: {
      groups: [
        { name: 'engine', test: /dist[\\/](engine|support)[\\/]/ },
        {
          name: 'runner',
          test: /dist[\\/](cli[\\/](execute|flags[\\/](common|read))|steps[\\/]\w+[\\/](read|write))\.js$/,
        },
        { name: 'load', test: /dist[\\/]steps[\\/]sinks[\\/]load\.js$/ },
        { name: 'csv', test: /dist[\\/]connectors[\\/]files[\\/]csv[\\/]read\.js$/ },
      ],
    },
  },
});
// The page is a classic script, so that the site of `rowsmith docs` also opens from a disk.
await build({
  input: 'web/main.tsx',
  platform: 'browser',
  // The page shares a few pure functions with the command, and none that use these.
  external: [/^node:/],
  treeshake: { moduleSideEffects: false },
  tsconfig: 'web/tsconfig.json',
  output: { file: 'dist/web/app.js', format: 'iife', minify: true },
});
for (const name of ['index.html', 'style.css', 'icon.svg']) copyFileSync(`web/${name}`, `dist/web/${name}`);
writeFileSync('dist/web/project.js', '');

const licenses = [...INLINED, 'preact'].map((name) => {
  const file = readdirSync(`node_modules/${name}`).find((entry) => /^license(\.md)?$/i.test(entry));
  return `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, 'utf8')}`;
});
writeFileSync('dist/chunks/LICENSES.txt', licenses.join('\n'));
