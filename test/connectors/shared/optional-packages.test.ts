import { expect, test } from 'vitest';
import { withPeers } from '../../../src/connectors/shared/optional-packages.js';

test('a missing optional peer gets its install command', async () => {
  const absent = () => Promise.reject(Object.assign(new Error('no'), { code: 'ERR_MODULE_NOT_FOUND' }));
  await expect(withPeers('Kafka', ['@platformatic/kafka'], absent)).rejects.toMatchObject({
    exitCode: 2,
    hint: expect.stringMatching(/npm install .*@platformatic\/kafka@2/),
  });
});
