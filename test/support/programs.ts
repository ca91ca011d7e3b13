import { installIfMissing, type Program, subfolders } from './servers.js';

export const PROGRAMS = {
  postgres: {
    name: 'initdb',
    folders: subfolders('/usr/lib/postgresql', 'bin'),
    apt: ['postgresql'],
    conda: 'postgresql',
  },
  mariadb: { name: 'mariadbd', apt: ['mariadb-server-core', 'mariadb-client-core'] },
  temporal: { name: 'temporal', conda: 'temporalio-cli' },
  seaweed: { name: 'weed', conda: 'seaweedfs' },
  rclone: { name: 'rclone', conda: 'rclone' },
  sftpServer: { name: 'sftp-server', folders: ['/usr/lib/openssh', '/usr/libexec'], apt: ['openssh-sftp-server'] },
  chromium: { name: 'chromium', apt: ['chromium'] },
  openssl: { name: 'openssl', apt: ['openssl'] },
  kcat: { name: 'kcat', apt: ['kcat'] },
} satisfies Record<string, Program>;

/** Runs once before all tests, so that two test files never install at once. */
export function setup() {
  for (const program of Object.values(PROGRAMS)) installIfMissing(program);
}
