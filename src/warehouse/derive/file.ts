import { ConfigError } from '../../engine/errors.js';
import type { Column } from '../../engine/relation.js';
import { STRINGS_AND_COMMENTS } from '../../engine/syntax.js';
import { nameOf } from '../commands/command.js';
import { declaredColumn } from '../commands/tables.js';
import { type Statement, splitStatements, withoutComments } from '../statements.js';
import type { TableName } from '../warehouse.js';

/** One file of external SQL, with its `--metadb:` directives read. */
export interface SqlFile {
  /** The table that it builds. */
  table?: string;
  requirements: { table: TableName; column: Column }[];
  statements: Statement[];
}

const OBJECT = '(?:table|view|materialized|index|function|macro|schema|type|sequence)';
const STARTS = `(?:create|insert\\s+into|delete\\s+from|update\\s+\\S+\\s+set|comment\\s+on|grant|truncate|vacuum|analyze|(?:drop|alter)\\s+${OBJECT})\\b`;
const BLANK_LINE = `\\n[ \\t\\r]*\\n(?=(?:\\s|--[^\\n]*\\n)*${STARTS})`;
const TOKEN = new RegExp(`${STRINGS_AND_COMMENTS}|[()]|${BLANK_LINE}`, 'gi');

/** In Metadb a blank line ends a statement. Here it does so only where another plainly starts. */
function splitAtBlankLines(statement: Statement): Statement[] {
  if (/^with\b/i.test(statement.text)) return [statement];
  let depth = 0;
  const marked = statement.text.replace(TOKEN, (token) => {
    depth += Number(token === '(') - Number(token === ')');
    return token.startsWith('\n') && depth === 0 ? `\n;${token.slice(1)}` : token;
  });
  return splitStatements(marked).map((part) => ({ ...part, line: statement.line + part.line - 1 }));
}

/** The file is one transaction already, and VACUUM cannot run in one. */
function inTransaction(statement: Statement): Statement[] {
  const code = withoutComments(statement.text).trim();
  if (/^(begin|start transaction|commit|end)(\s+(work|transaction))?$/i.test(code)) return [];
  if (!/^vacuum\b/i.test(code)) return [statement];
  return [
    { ...statement, text: code.replace(/^vacuum\s*(\([^)]*\)|((full|freeze|verbose|analyze)\b\s*)*)/i, 'analyze ') },
  ];
}

export function parseSqlFile(text: string, file: string): SqlFile {
  const parsed: SqlFile = {
    requirements: [],
    statements: splitStatements(text).flatMap(splitAtBlankLines).flatMap(inTransaction),
  };
  for (const { 0: token, index } of text.matchAll(new RegExp(STRINGS_AND_COMMENTS, 'g'))) {
    const [, directive, argument = ''] = /^--metadb:(\w+)(.*)/.exec(token) ?? [];
    const [name = '', ...type] = argument.trim().split(/\s+/);
    const refuse = (form: string): never => {
      const place = { file, line: text.slice(0, index).split('\n').length };
      throw new ConfigError(`the directive is not valid`, { place, hint: `Write it as --metadb:${directive} ${form}` });
    };
    if (directive === 'table' || directive === 'function') {
      if (!/^(?!__)[\p{L}_][\p{L}\p{N}_]*$/u.test(name) || type.length > 0) refuse('NAME, without a schema.');
      if (directive === 'table') parsed.table = nameOf(name);
    } else if (directive === 'require') {
      const [schema, table, column, ...rest] = name.split('.').map(nameOf);
      if (!schema || !table || !column || rest.length > 0 || type.length === 0)
        return refuse('SCHEMA.TABLE.COLUMN TYPE');
      parsed.requirements.push({
        table: { schema, name: table.replace(/__$/, '') },
        column: declaredColumn(column, type.join(' ')),
      });
    }
  }
  return parsed;
}
