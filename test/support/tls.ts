import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readFileSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { afterAll, onTestFinished } from 'vitest';
import { PROGRAMS } from './programs.js';
import { findProgram, serverFolder } from './servers.js';

const openssl = findProgram(PROGRAMS.openssl);
export const hasOpenssl = openssl !== undefined;

/** Paths of PEM files: an authority, what it signed for a server and a client, and an authority that signed nothing. */
export function useCertificates() {
  const folder = serverFolder();
  chmodSync(folder, 0o755);
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  const make = (name: string, ...more: string[]) => {
    const [cert, key] = [join(folder, `${name}.crt`), join(folder, `${name}.key`)];
    const request = 'req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256'.split(' ');
    if (hasOpenssl)
      execFileSync(openssl, [...request, '-subj', `/CN=${name}`, '-out', cert, '-keyout', key, ...more], {
        stdio: 'pipe',
      });
    return { cert, key };
  };
  const authority = make('authority');
  const signed = (name: string, names: string) =>
    make(
      name,
      '-CA',
      authority.cert,
      '-CAkey',
      authority.key,
      '-addext',
      'basicConstraints=CA:FALSE',
      '-addext',
      `subjectAltName=${names}`,
    );
  return {
    ca: authority.cert,
    otherCa: make('stranger').cert,
    /** For 127.0.0.1, but not for localhost. */
    server: signed('server', 'IP:127.0.0.1,DNS:server.test'),
    client: signed('ana', 'DNS:ana'),
  };
}

/** Puts TLS, with a client's certificate required, in front of a plain server on loopback. Returns its port. */
export async function tlsGate(certificates, port: number) {
  const [ca, cert, key] = [certificates.ca, certificates.server.cert, certificates.server.key].map((path) =>
    readFileSync(path),
  );
  const gate = createServer({ ca, cert, key, requestCert: true, ALPNProtocols: ['h2'] }, (outside) => {
    const inside = connect(port, '127.0.0.1');
    outside.pipe(inside).pipe(outside);
    for (const socket of [outside, inside])
      socket.on('error', () => {}).on('close', () => [outside, inside].map((each) => each.destroy()));
  });
  await once(gate.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void gate.close());
  return (gate.address() as { port: number }).port;
}
