import { expect, test } from 'vitest';
import { onBothWarehouses } from '../../support/warehouses.js';

onBothWarehouses((open) => {
  const loader =
    (house, step) =>
    (values: string[], first = 1) =>
      house.run({
        rows: { read: house.file(`id,v\n${values.map((value, at) => `${first + at},${value}\n`).join('')}`, 'csv') },
        keep: { load: 's.t', from: 'rows', ...step },
      });

  test.each([[['1.9', '1.25', '2', '100', '0', '-0.5']], [['1.90', '1.25', '2.00']], [['1.9', '1.10', '1.0', '10']]])(
    'numbers %j keep their spelling when their column becomes text, and open no version',
    async (numbers) => {
      const house = await open();
      const load = loader(house, { mode: 'history', key: 'id' });
      await load(numbers);
      await load([...numbers, '1.2.1']);
      expect((await house.values('select v from s.t__ order by id')).flat()).toEqual([...numbers, '1.2.1']);
    },
  );

  test.each([{ mode: 'append' }, { mode: 'history', key: 'id' }])(
    'with %j, the numbers that the input lacks stay as they were shown',
    async (step) => {
      const house = await open();
      const load = loader(house, step);
      await load(['1.90', '1.25', '20.00']);
      await load(['3.500', 'free'], 10);
      const values = await house.values('select v from s.t order by id');
      expect(values.flat()).toEqual(['1.90', '1.25', '20.00', '3.500', 'free']);
    },
  );

  test('numbers in a child table keep their spelling too', async () => {
    const house = await open();
    const step = { mode: 'history', key: 'id', normalize: true };
    const first = '{"id":1,"tags":[{"v":1.9},{"v":1.25}]}\n';
    await house.load(first, 's.t', step);
    await house.load(`${first}{"id":2,"tags":[{"v":"x"}]}\n`, 's.t', step);
    expect((await house.values('select v from s.t__tags__ order by v')).flat()).toEqual(['1.25', '1.9', 'x']);
  });
});
