import { spawn } from 'node:child_process';
import { createHash, generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import ssh2 from 'ssh2';
import { onTestFinished } from 'vitest';
import { folder } from './folder.js';
import { PROGRAMS } from './programs.js';
import { findProgram } from './servers.js';

const sftpServer = findProgram(PROGRAMS.sftpServer);
export const hasOpenSsh = sftpServer !== undefined;

/** OpenSSH's sftp-server with a umask of 027, for one test. The SSH around it is Node's, so it needs no account. */
export async function openSshServer({ refuse = '', cutAfterBytes = Number.POSITIVE_INFINITY } = {}) {
  const root = folder();
  const key = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' });
  const fingerprint = createHash('sha256')
    .update(ssh2.utils.parseKey(key).getPublicSSH())
    .digest('base64')
    .replace(/=+$/, '');
  const server = new ssh2.Server({ hostKeys: [key] }, (client) => {
    client.on('error', () => {});
    client.on('authentication', (login) => (login.password === 'secret' ? login.accept() : login.reject()));
    client.on('session', (accept) =>
      accept().on('subsystem', (open) => {
        const channel = open();
        const child = spawn(sftpServer, ['-u', '027', ...(refuse ? ['-P', refuse] : [])], { cwd: root.path() });
        channel.pipe(child.stdin.on('error', () => {}));
        child.stdout.pipe(channel);
        client.on('close', () => child.kill());
        let bytes = 0;
        for (const stream of [channel, child.stdout])
          stream.on('data', (data) => {
            bytes += data.length;
            if (bytes > cutAfterBytes) client._sock.destroy();
          });
      }),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const { port } = server.address();
  return {
    root,
    url: (path: string) => `sftp://ana:secret@127.0.0.1:${port}/~/${path}?host_key=SHA256:${fingerprint}`,
  };
}
