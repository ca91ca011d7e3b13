import { join } from 'node:path';
import { API, SignatureKind, SymbolFlags } from 'typescript/sync';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ROOT } from '../support/folder.js';

/** Asks the compiler what an editor would show. `examples.test.ts` compiles the examples. */

const ENTRIES = ['index.ts', 'api/testing.ts', 'packs/catalog/index.ts', 'packs/roster/index.ts'];

const NEED_EXAMPLES = `
  BaseSqlClient BaseTransformer Frame Frame.fromFile Frame.fromRows Frame.join Frame.sql QueryBasedTransformer
  RowsmithError SqlApp TransformerRegistry definePipeline exporter loader parseJson runPipeline runStep
  runTransformer sensor source stepKind transformer`;

let api: API;
let docs: { name: string; place: string; text: string; tags: string[] }[];

beforeAll(() => {
  api = new API({ cwd: ROOT });
  const config = join(ROOT, 'tsconfig.json');
  const { program, checker } = api.createSnapshot({ openProjects: [config] }).getConfiguredProject(config);
  const original = (symbol) => (symbol.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol);
  const isCallable = (symbol) =>
    checker.getSignaturesOfType(checker.getNonNullableType(checker.getTypeOfSymbol(symbol)), SignatureKind.Call)
      .length > 0;
  const isPublic = ({ name, declarations: [handle] }) =>
    handle &&
    !handle.path.includes('/node_modules/') &&
    !/^(#|__)/.test(name) &&
    !handle.resolve().modifiers?.some((modifier) => modifier.getText() === 'private');
  const methodsOf = (symbol) =>
    [
      symbol.flags & SymbolFlags.Value && checker.getTypeOfSymbol(symbol),
      symbol.flags & SymbolFlags.Type && checker.getDeclaredTypeOfSymbol(symbol),
    ]
      .flatMap((type) => (type ? checker.getPropertiesOfType(type).map(original) : []))
      .filter((member) => isPublic(member) && (member.flags & SymbolFlags.Accessor || isCallable(member)));
  const docOf = (name: string, symbol) => ({
    name,
    place: `${symbol.declarations[0].path.replace(/.*\/src\//, 'src/')}: ${symbol.name}`,
    text: symbol.getDocumentationComment(checker),
    tags: symbol.getJsDocTags(checker).map((tag) => tag.name),
  });

  docs = ENTRIES.flatMap((entry) =>
    checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(join(ROOT, 'src', entry)))),
  ).flatMap((exported) => {
    const symbol = original(exported);
    const methods = methodsOf(symbol).map((method) => docOf(`${exported.name}.${method.name}`, method));
    return symbol.flags & SymbolFlags.ValueModule ? methods : [docOf(exported.name, symbol), ...methods];
  });
});
afterAll(() => api.close());

test('every export, and each of its public methods, has a doc comment', () => {
  expect(docs.map(({ name }) => name)).toEqual(expect.arrayContaining(['Frame.select', 'SqlApp', 'runStep']));
  const bare = docs.filter(({ text, tags }) => !text && !tags.includes('internal'));
  expect([...new Set(bare.map(({ place }) => place))]).toEqual([]);
});

test('the main exports have an example', () => {
  const shown = docs.filter(({ tags }) => tags.includes('example')).map(({ name }) => name);
  expect(NEED_EXAMPLES.match(/\S+/g).filter((name) => !shown.includes(name))).toEqual([]);
});
