// Replaces the entry points in dist/ with bundles. Loading hundreds of small files is a fifth of a short command's time.
import { readFileSync, writeFileSync } from 'node:fs';
import { relative, sep } from 'node:path';
import { build } from 'esbuild';

const ENTRY_POINTS = ['cli/main', 'index', 'catalog/index', 'roster/index', 'testing'];
/** The libraries that every command loads. All others stay where npm put them. */
const INLINED = ['commander', 'yaml', 'zod'];

const { dependencies, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

/** A module finds its assets from its own place in dist/, whichever bundle it ends up in. */
const keepModuleUrls = {
  name: 'keep-module-urls',
  setup({ onLoad }) {
    onLoad({ filter: /\.js$/ }, ({ path }) => {
      const own = relative('.', path).replaceAll(sep, '/');
      if (!own.startsWith('dist/')) return undefined;
      const url = `new URL('${own}', import.meta.resolve('rowsmith/package.json')).href`;
      return { contents: readFileSync(path, 'utf8').replaceAll('import.meta.url', url) };
    });
  },
};

await build({
  entryPoints: ENTRY_POINTS.map((name) => `dist/${name}.js`),
  outdir: 'dist',
  chunkNames: 'chunks/[name]-[hash]',
  allowOverwrite: true,
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  // Error classes take their `name` from their own.
  keepNames: true,
  external: Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => !INLINED.includes(name)),
  banner: {
    js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
  },
  plugins: [keepModuleUrls],
  logLevel: 'warning',
});
const licenses = INLINED.map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, 'utf8')}`);
writeFileSync('dist/chunks/LICENSES.txt', licenses.join('\n'));
