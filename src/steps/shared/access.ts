import { z } from 'zod';
import { untypedFraction } from '../../engine/frame/typed-fractions.js';
import { withVarsAsLiterals } from '../../models/model.js';
import { listOf, sqlText, text } from '../../project/option-types.js';
import type { StepSite } from '../../run/graph/step-kind.js';
import { OPEN_FRACTION } from '../../sql/fraction-vars.js';
import { replaceInCode } from '../../sql/lexer.js';
import type { TableName } from '../../warehouse/interface.js';
import { tableSql } from '../../warehouse/interface.js';

/** The keys with which a model or a load says who may use its table. */

const roles = listOf(text).optional();

export const accessKeys = {
  grants: z
    .object({ select: roles, insert: roles, update: roles, delete: roles, references: roles })
    .optional()
    .describe('For each privilege, the PostgreSQL roles that have it, as in { select: [web] }.'),
  afterBuild: listOf(sqlText)
    .optional()
    .describe('SQL that runs in the transaction that publishes a new table, such as a policy. $this names the table.'),
};

export function statementsFor(table: TableName, written: readonly string[], { vars, dialect }: StepSite): string[] {
  const statements = written.map((sql) =>
    withVarsAsLiterals(
      replaceInCode(sql, /(?<![\w$])\$this\b/g, () => tableSql(table), dialect.lexis),
      vars,
      dialect,
    ),
  );
  // Only a query's types can be asked for.
  const [open] = dialect.name === 'duckdb' ? statements.join().matchAll(OPEN_FRACTION) : [];
  if (open) throw untypedFraction(`${open[2]}`);
  return statements;
}
