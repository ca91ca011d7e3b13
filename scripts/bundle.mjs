// Replaces the entry points in dist/ with bundles. Loading hundreds of small files is half of a short command's time.
import { readFileSync, writeFileSync } from 'node:fs';
import { relative, sep } from 'node:path';
import { build } from 'rolldown';

const ENTRY_POINTS = ['cli/main', 'index', 'catalog/index', 'roster/index', 'testing'];
/** The libraries that every command loads. All others stay where npm put them. */
const INLINED = ['@duckdb/node-api', 'commander', 'yaml', 'zod'];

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

await build({
  input: Object.fromEntries(ENTRY_POINTS.map((name) => [name, `dist/${name}.js`])),
  platform: 'node',
  external: (id) => installed.some((name) => id === name || id.startsWith(`${name}/`)),
  plugins: [keepModuleUrls],
  output: {
    dir: 'dist',
    chunkFileNames: 'chunks/[name]-[hash].js',
    comments: false,
    // What nearly every command needs goes into two files. Each takes along all that it imports.
    codeSplitting: {
      groups: [
        { name: 'engine', test: /dist[\\/]engine[\\/]/ },
        { name: 'runner', test: /dist[\\/](cli[\\/](execute|flags|read-flags)|steps[\\/](read|write))\.js$/ },
      ],
    },
  },
});
const licenses = INLINED.map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, 'utf8')}`);
writeFileSync('dist/chunks/LICENSES.txt', licenses.join('\n'));
