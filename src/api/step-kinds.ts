import { crawl } from '../packs/catalog/app/step.js';
import { shortModuleName } from '../packs/library/module-names.js';
import { libraryLayout } from '../packs/library/repository-layout.js';
import { code } from '../steps/code/code.js';
import { dbt } from '../steps/dbt/step.js';
import { models } from '../steps/models/folder.js';
import { model } from '../steps/models/model.js';
import { derive } from '../steps/sinks/derive.js';
import { load } from '../steps/sinks/load.js';
import { post } from '../steps/sinks/post.js';
import { singerTarget } from '../steps/sinks/singer-target.js';
import { write } from '../steps/sinks/write.js';
import { changes } from '../steps/sources/changes.js';
import { external } from '../steps/sources/external.js';
import { extract } from '../steps/sources/extract.js';
import { http } from '../steps/sources/http.js';
import { read } from '../steps/sources/read.js';
import { singerTap } from '../steps/sources/singer-tap.js';
import { watch } from '../steps/sources/watch.js';
import { fieldMap } from '../steps/transforms/field-map.js';
import { mapping } from '../steps/transforms/mapping.js';
import { rename } from '../steps/transforms/rename.js';
import { sql } from '../steps/transforms/sql.js';
import { template } from '../steps/transforms/template.js';
import { packs, readyApp } from './packs.js';

/** The one list of step kinds, handed to whatever reads or runs a project. */
export const kinds = [
  read,
  changes(shortModuleName),
  extract,
  external,
  watch,
  http,
  crawl(readyApp),
  sql,
  template,
  fieldMap(packs),
  rename,
  code,
  mapping(packs),
  load,
  write,
  post,
  model,
  models,
  dbt,
  derive(libraryLayout),
  singerTap,
  singerTarget,
] as const;
