import { code } from './steps/code.js';
import { load } from './steps/load.js';
import { read } from './steps/read.js';
import { rename } from './steps/rename.js';
import { sql } from './steps/sql.js';
import { template } from './steps/template.js';
import { write } from './steps/write.js';

/** The one list of step kinds, handed to whatever reads or runs a project. */
export const kinds = [read, sql, template, rename, code, load, write] as const;
