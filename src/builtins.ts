import { packs, readyApp } from './packs.js';
import { crawl } from './sql-app/step.js';
import { changes } from './steps/changes.js';
import { code } from './steps/code.js';
import { derive } from './steps/derive.js';
import { extract } from './steps/extract.js';
import { fieldMap } from './steps/field-map.js';
import { load } from './steps/load.js';
import { mapping } from './steps/mapping.js';
import { read } from './steps/read.js';
import { rename } from './steps/rename.js';
import { singerTap } from './steps/singer-tap.js';
import { singerTarget } from './steps/singer-target.js';
import { sql } from './steps/sql.js';
import { template } from './steps/template.js';
import { write } from './steps/write.js';

/** The one list of step kinds, handed to whatever reads or runs a project. */
export const kinds = [
  read,
  changes,
  extract,
  crawl(readyApp),
  sql,
  template,
  fieldMap(packs),
  rename,
  code,
  mapping(packs),
  load,
  write,
  derive,
  singerTap,
  singerTarget,
] as const;
