import { type Command, Option } from 'commander';
import { assignments, commaList, wholeNumber } from './flags.js';

/** The `read` step's options, as flags. */

export interface ReadFlags {
  inputFormat?: string;
  column?: Record<string, string>;
  names?: string[];
  header?: boolean;
  headerRow?: number;
  delimiter?: string;
  encoding?: string;
  sheet?: string;
  dateFormat?: string;
  decimal?: string;
  shortRows?: string;
  onError?: string;
  maxRejects?: number;
}

export function withReadFlags(command: Command): Command {
  return command
    .optionsGroup('Reading:')
    .option('--column <name=type>', "declare a column's type; may be repeated", assignments)
    .option('--delimiter <char>', 'such as ; or tab')
    .option('--encoding <name>', 'such as windows-1252')
    .option('--header-row <n>', 'the line that holds the header', wholeNumber)
    .option('--no-header', 'the file has no header row')
    .option('--names <a,b>', 'column names for a file without a header row', commaList)
    .option('--sheet <name>', 'the sheet of a workbook')
    .option('--date-format <format>', 'such as DD/MM/YYYY')
    .addOption(new Option('--decimal <mark>', 'the decimal mark').choices(['.', ',']))
    .addOption(new Option('--short-rows <action>', 'for a row with too few cells').choices(['fail', 'pad']))
    .addOption(new Option('--on-error <action>', 'for a record that cannot be used').choices(['fail', 'reject']))
    .option('--max-rejects <n>', 'fail beyond this many rejects', wholeNumber)
    .optionsGroup('Options:');
}

export function readStep(input: string, flags: ReadFlags): object {
  const {
    inputFormat,
    column,
    names,
    header,
    headerRow,
    delimiter,
    encoding,
    sheet,
    dateFormat,
    decimal,
    shortRows,
    onError,
    maxRejects,
  } = flags;
  return {
    read: input,
    format: inputFormat,
    columns: column,
    header: names ?? header,
    headerRow,
    delimiter,
    encoding,
    sheet,
    dateFormat,
    decimal,
    shortRows,
    onError,
    maxRejects,
  };
}
