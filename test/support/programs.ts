import { type Program, subfolders } from './servers.js';

export const PROGRAMS = {
  postgres: {
    name: 'initdb',
    folders: subfolders('/usr/lib/postgresql', 'bin'),
    apt: ['postgresql'],
    conda: 'postgresql=15.18',
  },
  mariadb: { name: 'mariadbd', apt: ['mariadb-server-core', 'mariadb-client-core'] },
  temporal: { name: 'temporal', conda: 'temporalio-cli=1.7.0' },
  seaweed: { name: 'weed', conda: 'seaweedfs=4.18' },
  rclone: { name: 'rclone', conda: 'rclone=1.73.3' },
  sftpServer: { name: 'sftp-server', folders: ['/usr/lib/openssh', '/usr/libexec'], apt: ['openssh-sftp-server'] },
  chromium: { name: 'chromium', apt: ['chromium'] },
  openssl: { name: 'openssl', apt: ['openssl'] },
  script: { name: 'script', apt: ['bsdutils'] },
  kcat: { name: 'kcat', apt: ['kcat'] },
  dbt: { name: 'dbt', pip: ['dbt-core==1.10.13', 'dbt-duckdb==1.9.6', 'dbt-postgres==1.9.1'] },
} satisfies Record<string, Program>;
