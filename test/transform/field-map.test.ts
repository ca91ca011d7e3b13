import { spawnSync } from 'node:child_process';
import fs, { readdirSync, readFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { BaseTransformer, DefaultTransformer, runPipeline, TransformerRegistry } from 'rowsmith';
import { runStep, runTransformer } from 'rowsmith/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { claimInFolder } from '../../src/support/folder-lock.js';
import { mapped } from '../support/mapping.js';

const entity = (field_map, more = {}, file = 'a.csv') => ({ source_files: { main: file }, field_map, ...more });
const copying = { mappings: { A: entity({ 'A ID': 'id', Name: 'name' }), B: entity({ Name: 'name' }) } };
const people = (count) => `id,name\n${Array.from({ length: count }, (_, n) => `${n},p${n}\n`).join('')}`;

describe('the field_map step', () => {
  test('finds a number or a boolean however its column spells it', async () => {
    const fieldMap = {
      load: { column: 'credits', lookup: { 1: 'full', '0.50': 'half' }, default: 'other' },
      paid: { column: 'paid', lookup: { TRUE: 'yes' } },
    };
    const input = [1, 0.5, 10, 0.25].map((credits) => ({ credits, paid: credits === 1 }));
    const rowFilters = [{ column: 'credits', include: ['1', '0.5', '10'] }];
    expect((await runStep({ fieldMap, rowFilters }, [input])).rows).toEqual([
      { load: 'full', paid: 'yes' },
      { load: 'half', paid: 'false' },
      { load: 'other', paid: 'false' },
    ]);
  });

  test('makes each form of field, and keeps the types of copies', async () => {
    const fieldMap = {
      fixed: { value: "it's" },
      id: 'ID',
      blank: null,
      born: { column: 'born', transform: 'normalize_iso_date' },
      label: { format: '{{{name}}} #{id}' },
      kind: { column: 'kind', lookup: { a: 'Adult', '': 'None' } },
      other: { column: 'kind', lookup: { a: 'Adult' }, default: '?' },
    };
    const input = [
      { id: 1, name: 'Ann', born: ' 3-feb-2011', kind: 'a' },
      { id: 2, name: null, born: '31/2/2011', kind: 'z' },
      { id: 3, name: 'Cy', born: '13/2/2011', kind: null },
    ];
    const { rows, types } = await runStep({ fieldMap }, [input]);
    expect(rows.map(Object.values)).toEqual([
      ["it's", 1, null, '2011-02-03', '{Ann} #1', 'Adult', 'Adult'],
      ["it's", 2, null, '31/2/2011', '{} #2', 'z', '?'],
      ["it's", 3, null, '2011-02-13', '{Cy} #3', 'None', '?'],
    ]);
    expect(types.id).toBe('BIGINT');
  });

  test.each([
    ['normalize_iso_date', '1/2/2024', '2024-01-02'],
    ['normalize_iso_date', '2024-1-2\t', '2024-01-02'],
    ['truncate_name', `${'é'.repeat(90)} ${'x'.repeat(10)}`, `${'é'.repeat(90)}...`],
    ['truncate_name', '😀'.repeat(101), `${'😀'.repeat(97)}...`],
    ['truncate_name', '😀'.repeat(100), '😀'.repeat(100)],
    ['grade_to_ceds', ' pre-k ', 'PK'],
    ['normalize_iso_date', '\u2003 é\né!\u00a0\u2028', 'é\né!'],
    ['normalize_iso_date', '\u3000 ', null],
    ['map_role', ' y', 'teacher'],
    ['map_role', null, 'administrator'],
  ])('%s of %j', async (transform, v, wanted) => {
    expect((await runStep({ fieldMap: { v: { column: 'v', transform } } }, [[{ v }]])).rows).toEqual([{ v: wanted }]);
  });

  describe('normalize_iso_date', () => {
    const fieldMap = { v: { column: 'v', transform: 'normalize_iso_date' } };
    const dates = async (texts, options = {}) =>
      (await runStep({ fieldMap, ...options }, [texts.map((v) => ({ v }))])).rows.map(({ v }) => v);

    test('reads each spelling that leaves no doubt, and passes on what is no date', async () => {
      const spellings = [
        ...['2011/12/25', '20111225', '25.12.2011', '25-12-2011', '25 December 2011', 'Dec 25, 2011'],
        ...['2011-12-25 00:00:00.0000000', '2011-12-25T00:00:00Z', '25/12/2011 1:30 PM'],
      ];
      const others = ['unknown', '2011', 'May 2011', '31/2/2011', '31-Feb-2011', '0000-00-00', '00/00/00'];
      expect(await dates([...spellings, ...others])).toEqual([...spellings.map(() => '2011-12-25'), ...others]);
    });

    test.each(['1/2/24', '3-Feb-11', '43637', '25122011', '3 Okt 2011', 'Feb 3rd, 2011', '2011-12-25T23:00:00-08:00'])(
      'stops at %s',
      (text) => expect(dates(['2011-12-25', text])).rejects.toThrow('a date that cannot be read for sure in 1 row'),
    );

    const twoSystems = ['14/02/2013', '9/20/2012', '4/1/2011'];
    test.each([
      [['10.11.2013']],
      [['10.11.2013', '12/25/2011']],
      [['10/11/2013', '25.12.2011']],
      [['10/11/2013', '25/12/2011', '12/25/2011']],
      [['10/11/2013', ...twoSystems]],
    ])('needs date_order for %j', async (texts) => {
      await expect(dates(texts)).rejects.toThrow(/could (be either|have the day or the month first)/);
      expect((await dates(texts, { dateOrder: 'day' }))[0]).toBe('2013-11-10');
      expect((await dates(texts, { dateOrder: 'month' }))[0]).toBe('2013-10-11');
    });

    test('goes by what a column shows', async () => {
      expect((await dates(['10/11/2013', '14/02/2013'], { dateOrder: 'month' }))[0]).toBe('2013-11-10');
      expect((await dates(['10/11/2013'], { dateOrder: 'day' }))[0]).toBe('2013-11-10');
      const neverBelow13 = Array.from({ length: 12 }, (_, n) => `${13 + n}/03/2012`);
      expect((await dates(['10/11/2013', ...twoSystems, ...neverBelow13]))[0]).toBe('2013-10-11');
    });
  });

  test('joins a large lookup table without losing the order', async () => {
    const lookup = Object.fromEntries(Array.from({ length: 200 }, (_, n) => [`k${n}`, `00${n}`]));
    const input = ['k9', 'no', null, 'k0', 'k9'].map((v) => ({ v }));
    const { rows } = await runStep({ fieldMap: { v: { column: 'v', lookup } } }, [input]);
    expect(rows.map(({ v }) => v)).toEqual(['009', 'no', null, '000', '009']);
  });

  test.each(['eval', 'constructor', '__proto__', 'toString'])('refuses the transform %s', async (transform) => {
    const field = { v: { column: 'v', transform } };
    await expect(runStep({ fieldMap: field }, [[{ v: 1 }]])).rejects.toThrow('not an allowed transform');
    await expect(mapped({ mappings: { A: entity(field) } }, {}).map()).rejects.toThrow(
      /m_mapping.yaml:8:\d+: .* is not an allowed transform/,
    );
  });

  test('blanks and counts the cells that a transform throws on, and never shows them', async () => {
    const strict = (value) => {
      if (value === 'Secret') throw new Error(`bad: ${value}`);
      return value?.length;
    };
    const transformers = new TransformerRegistry({ transforms: { strict } });
    const input = ['Secret', 'ab', null, 'Secret'].map((v) => ({ v }));
    const field = { column: 'v', transform: 'strict' };
    const { rows, warnings } = await runStep({ fieldMap: { a: field, b: field }, transformers }, [input]);
    expect(rows).toEqual([null, '2', null, null].map((v) => ({ a: v, b: v })));
    expect(warnings[0]).toContain('data error in 2 rows');
    expect(warnings.join()).not.toContain('Secret');
  });

  test('names the nearest column, and fails a filter that has none', async () => {
    const mapping = entity({ n: 'surnme' });
    const { rows, warnings } = await runTransformer(new DefaultTransformer(), [{ ' Surname ': 'x' }], mapping);
    expect([rows, warnings[0]]).toEqual([[{ n: null }], expect.stringContaining('did you mean "surname"')]);
    const step = { fieldMap: { v: 'v' }, rowFilters: [{ column: 'w', include: ['y'] }] };
    await expect(runStep(step, [[{ v: 1 }]])).rejects.toThrow('needs the column "w"');
  });
});

describe('mapping files', () => {
  test('inherit at every depth and keep the order of columns', async () => {
    const base =
      'mappings:\n  A:\n    source_files: [a.csv]\n    field_map: {z: id, 2024: {value: x}, y: {column: id}}';
    const child = '_base: Parent\nmappings: {A: {field_map: {1: name, z: name, 2024: {column: id}, y: {suffix: "!"}}}}';
    const project = mapped(child, { 'a.csv': people(1) }, { 'parent_mapping.yaml': base });
    await project.map();
    expect(project.read('out/A.csv')).toBe('z,2024,y,1\np0,x,0!,p0\n');
  });

  test.each([
    ['_base: m', 'circle'],
    ['_base: gone', 'no gone_mapping.yaml'],
    ['_base: ../m', 'only letters'],
    ['version: 1.10\nmappings: {}', 'must be quoted'],
    ['version: "2"\nmappings: {}', 'only versions'],
    ['mappings: {../A: {source_files: [a], field_map: {a: a}}}', "entity's name"],
    ['mappings: {A: {source_files: [a], field_map: {a: {value: 5}}}}', 'expected text'],
    ['mappings: {A: {source_files: [a], field_map: {a: a}, row_filters: [{colum: a}]}}', 'Did you mean "column"'],
  ])('%j is refused', (mapping, message) => expect(mapped(mapping, {}).map()).rejects.toThrow(message));

  test('give later entities the earlier ones, and give a pipeline them all', async () => {
    class Counter extends BaseTransformer {
      transform = (_, __, context) => context.outputs.A.sql('select count(*) as n from this');
    }
    const transformers = new TransformerRegistry().register('B', new Counter());
    const project = mapped(copying, { 'a.csv': people(3) });
    const steps = { m: { mapping: 'm_mapping.yaml', input: 'in', transformers }, w: { write: 'n.csv', from: 'm.B' } };
    await runPipeline({ steps }, { directory: project.path() });
    expect(project.read('n.csv')).toBe('n\n3\n');
  });

  test('run entities side by side if they need nothing of each other, and still warn in order', async () => {
    let release = (_?: unknown) => {};
    const released = new Promise((resolve) => (release = resolve));
    const saying = (word, work) => ({
      needs: [],
      async transform(frame, _, context) {
        await work();
        context.warn(word);
        return frame;
      },
    });
    const transformers = new TransformerRegistry({
      transformers: { A: saying('first', () => released), B: saying('second', () => setTimeout(release)) },
    });
    const { warnings } = await mapped(copying, { 'a.csv': people(1) }).map({ transformers });
    expect(warnings).toMatch(/first.*second/s);
  });
});

describe('source files', () => {
  test.each([
    ['ragged rows', ' ID ,Name\r\n1,Côté, Zoë,x\r\n\r\n2\r\n', ['1,"Côté, Zoë,x"', '2,']],
    ['semicolons', 'id;name\n007;#1\n', ['007,#1']],
    ['a title', '# Exported today\nid,name,more\n1,Al,x\n2,Bo,y\n', ['1,Al', '2,Bo']],
    ['tabs', 'id\tname\n1\ta,"b\n', ['1,"a,""b"']],
    ['a quoted blank and a line break', 'id,name\n"","a\nb"\n', [',"a', 'b"']],
    ['Windows-1252', Buffer.from('id,name\n1,\x80\xe9\n', 'latin1'), ['1,€é']],
    ['Windows-1252 far down', Buffer.from(`id,name${'\n'.repeat(6e5)}1,\xe9\n`, 'latin1'), ['1,é']],
    ['UTF-16', Buffer.from('\uFEFFid\tname\r\n1\té\r\n', 'utf16le'), ['1,é']],
  ])('may have %s', async (_, content, wanted) => {
    const project = mapped(copying, { 'A.CSV': content });
    await project.map();
    expect(project.lines('A')).toEqual(wanted);
  });

  test.each([
    [{ 'a.csv': '' }, 'no bytes'],
    [{ 'a.csv': '4711,Zoë\n4712,Al\n' }, 'looks like data'],
    [{ 'a.csv': Buffer.from('id,name\n1,\x81\xe9\n', 'latin1') }, 'not valid windows-1252'],
    [
      { 'a.csv': Buffer.from(['id,name', '1,\xe9', '2,Zo\xc3\xab'].join('\n'.repeat(7e5)), 'latin1') },
      'seems to be UTF-8',
    ],
    [{ 'a.csv': Buffer.concat([Buffer.from('id,name\n1,éé'), Buffer.of(0xff, 10)]) }, 'not valid UTF-8'],
    [{ 'a.csv': 'id,name\n' }, 'missing or has no rows'],
    [{ 'other.csv': people(1) }, 'missing or has no rows'],
    [{ 'A.csv': people(1), 'a.CSV': people(1) }, 'could be'],
  ])('%j are refused, and the old output stays', async (inputs, message) => {
    const project = mapped(copying, inputs, { 'out/A.csv': 'old' });
    await expect(project.map()).rejects.toThrow(message);
    expect([readdirSync(project.path('out')), project.read('out/A.csv')]).toEqual([['A.csv'], 'old']);
  });

  test("that lack their header do not put the first row's cells in a warning", async () => {
    const { warnings } = await mapped(copying, { 'a.csv': 'X4711,Zoë,Zoë,ZOË\nAl,Al,Al,AL\n' }).map();
    expect(warnings).toContain('repeats');
    expect(warnings).not.toMatch(/zoë|4711/i);
  });

  test('with a broken line get a hint that a mapping can follow', async () => {
    const project = mapped(copying, { 'a.csv': 'id,name\n1,"open\n' });
    const { stderr } = await project.run('map', 'm_mapping.yaml', '--input', 'in', '--output', 'out');
    expect(stderr).toMatch(/a\.csv:2: a quote is never closed\s+Mend that line/);
    await expect(project.map({ output: 'in/a.csv' })).rejects.toThrow('in/a.csv is a file');
  });

  test('are never overwritten', async () => {
    const project = mapped(copying, { 'A.csv': people(1) });
    fs.symlinkSync(project.path('in'), project.path('link'));
    for (const output of ['in', 'link']) await expect(project.map({ output })).rejects.toThrow('input and an output');
  });
});

describe('the output set', () => {
  const contents = (project) => readdirSync(project.path('out')).map((name) => [name, project.read(`out/${name}`)]);

  test('stops at a drop below 80%, until it is forced', async () => {
    const project = mapped(copying, { 'a.csv': people(10) });
    await project.map();
    project.write({ 'in/a.csv': people(8) });
    expect((await project.map()).warnings).toBe('');
    project.write({ 'in/a.csv': people(6) });
    const before = contents(project);
    await expect(project.map()).rejects.toThrow('ANOMALY: A dropped from 8 to 6 rows (25% decrease)');
    expect(contents(project)).toEqual(before);
    expect((await project.map({ force: true })).warnings).toContain('ANOMALY');
    expect(project.lines('A')).toHaveLength(6);
  });

  test.each([1, 2, 3, 4])('is put back whole if rename %i fails', async (failing) => {
    const project = mapped(copying, { 'a.csv': people(2) }, { 'out/A.csv': 'a\n', 'out/B.csv': 'b\n' });
    const before = contents(project);
    const { renameSync } = fs;
    let calls = 0;
    const spy = vi.spyOn(fs, 'renameSync').mockImplementation((from, to) => {
      if (`${from}${to}`.includes('.rowsmith-set-') && ++calls === failing) throw new Error('the disk is gone');
      renameSync(from, to);
    });
    syncBuiltinESMExports();
    onTestFinished(() => {
      spy.mockRestore();
      syncBuiltinESMExports();
    });
    await expect(project.map()).rejects.toThrow('the disk is gone');
    expect(contents(project)).toEqual(before);
  });

  test('waits while another process writes to the folder', async () => {
    const shop = 'out/.rowsmith-set-x';
    const project = mapped(copying, { 'a.csv': people(2) }, { [`${shop}/new-A.csv`]: 'draft' });
    const release = await claimInFolder(project.path('out'), '.rowsmith-lock-', ['files']);
    const running = project.map();
    await new Promise((resolve) => setTimeout(resolve, 500));
    expect(readdirSync(project.path('out'))).not.toContain('A.csv');
    expect(project.read(`${shop}/new-A.csv`)).toBe('draft');
    await release();
    await running;
    expect(readdirSync(project.path('out'))).toEqual(['A.csv', 'B.csv']);
  });

  test('is put back by the next run after a kill between renames', async () => {
    const shop = `.rowsmith-set-${spawnSync(process.execPath, ['-e', '']).pid}-x`;
    const moves = ['A.csv', 'B.csv'].map((name) => [name, `${shop}/old-${name}`]);
    const project = mapped(
      copying,
      { 'a.csv': '' },
      {
        'out/A.csv': 'new',
        [`out/${shop}/old-A.csv`]: 'a',
        [`out/${shop}/old-B.csv`]: 'b',
        [`out/${shop}/new-B.csv`]: 'new',
        [`out/${shop}/journal.json`]: JSON.stringify([...moves, ...moves.map(([n]) => [`${shop}/new-${n}`, n])]),
      },
    );
    await expect(project.map()).rejects.toThrow('no bytes');
    expect(contents(project)).toEqual([
      ['A.csv', 'a'],
      ['B.csv', 'b'],
    ]);
  });

  test('the command previews a diff and the quality without writing', async () => {
    const project = mapped(copying, { 'a.csv': people(4) });
    await project.map();
    const before = readFileSync(project.path('out/A.csv'));
    project.write({ 'in/a.csv': 'id,name\n0,p0\n1,renamed\n2,p2\n9,\n9,\n' });
    const flags = ['--sis', 'M', '--mappings', '.', '--input', 'in', '--output', 'out'];
    const { stdout } = await project.ok('map', ...flags, '--dry-run', '--diff', '--quality');
    expect(stdout).toContain(
      [
        'A: 5 rows',
        '  columns: A ID, Name',
        '  4 -> 5 rows: 2 added, 1 removed, 1 changed (by A ID)',
        '  changed cells: Name 1',
        '  blanks: Name 2',
        '  2 rows share their A ID',
        'B: 5 rows',
        '  columns: Name',
        '  4 -> 5 rows: 3 added, 2 removed, 0 changed (by whole rows)',
      ].join('\n'),
    );
    expect(readFileSync(project.path('out/A.csv'))).toEqual(before);
    expect((await project.run('map', '--input', 'in', '--output', 'out')).code).toBe(2);
  });
});
