import { Postgres } from '../postgres/connection.js';
import { readQuery } from '../postgres/read.js';
import { POSTGRES } from './dialect.js';
import type { Driver } from './driver.js';

export async function openDriver(url: string): Promise<Driver> {
  const postgres = await Postgres.connect(url);
  try {
    await postgres.run('begin read only');
  } catch (error) {
    await postgres.close();
    throw error;
  }
  return { dialect: POSTGRES, read: (sql) => readQuery(postgres, sql), close: () => postgres.close() };
}
