/** Typed assets: what a mapper returns. Each is written as `{ typeName, attributes, relationshipAttributes }`. */

/**
 * The qualified name of a child. A name that holds `/` is percent-encoded and follows an empty part, so that it
 * matches no other name, and every other name can stay as it is.
 */
export function childName(parent: string, name: string): string {
  return name.includes('/') ? `${parent}//${name.replaceAll('%', '%25').replaceAll('/', '%2F')}` : `${parent}/${name}`;
}

abstract class Related<TypeName extends string = string> {
  abstract readonly typeName: TypeName;
  readonly qualifiedName: string;

  constructor({ qualifiedName }: { qualifiedName: string }) {
    this.qualifiedName = qualifiedName;
  }

  /** The reference as an entity file holds it. */
  toJSON(): object {
    const { typeName, qualifiedName } = this;
    return { typeName, qualifiedName, uniqueAttributes: { qualifiedName } };
  }
}

/** A reference to a database, by its qualified name. */
export class RelatedDatabase extends Related<'Database'> {
  readonly typeName = 'Database';
}

/** A reference to a schema, by its qualified name. */
export class RelatedSchema extends Related<'Schema'> {
  readonly typeName = 'Schema';
}

/** A reference to a table, by its qualified name. */
export class RelatedTable extends Related<'Table'> {
  readonly typeName = 'Table';
}

/** A reference to a view, by its qualified name. */
export class RelatedView extends Related<'View'> {
  readonly typeName = 'View';
}

/** A reference to a materialised view, by its qualified name. */
export class RelatedMaterialisedView extends Related<'MaterialisedView'> {
  readonly typeName = 'MaterialisedView';
}

/** A reference to a partition, by its qualified name. */
export class RelatedTablePartition extends Related<'TablePartition'> {
  readonly typeName = 'TablePartition';
}

/** A reference to a column, by its qualified name. */
export class RelatedColumn extends Related<'Column'> {
  readonly typeName = 'Column';
}

interface Named {
  name: string;
  qualifiedName: string;
  description?: string | null;
  connectionName?: string;
  connectionQualifiedName?: string;
  connectorName?: string;
  /** Written beside the attributes, not among them. */
  customAttributes?: Record<string, unknown>;
}

interface InDatabase extends Named {
  databaseName?: string;
  databaseQualifiedName?: string;
}

interface InSchema extends InDatabase {
  schemaName?: string;
  schemaQualifiedName?: string;
}

interface TableFields extends InSchema {
  columnCount?: number | null;
  rowCount?: number | bigint | null;
  sizeBytes?: number | bigint | null;
  definition?: string | null;
  isPartitioned?: boolean;
  partitionStrategy?: string | null;
  partitionCount?: number | null;
  atlanSchema?: RelatedSchema;
}

interface ColumnFields extends InSchema {
  tableName?: string;
  tableQualifiedName?: string;
  viewName?: string;
  viewQualifiedName?: string;
  order?: number;
  dataType?: string;
  defaultValue?: string | null;
  maxLength?: number | null;
  precision?: number | null;
  numericScale?: number | null;
  isNullable?: boolean;
  isPrimary?: boolean;
  isForeign?: boolean;
  isPartition?: boolean;
  table?: RelatedTable;
  view?: RelatedView;
  materialisedView?: RelatedMaterialisedView;
  tablePartition?: RelatedTablePartition;
  foreignKeyFrom?: RelatedColumn;
}

interface FunctionFields extends InSchema {
  functionDefinition?: string | null;
  functionReturnType?: string | null;
  functionLanguage?: string | null;
  functionType?: string;
  functionArguments?: readonly string[];
  functionSchema?: RelatedSchema;
}

export abstract class Asset<Fields extends Named = Named> {
  abstract readonly typeName: string;
  readonly fields: Fields;

  constructor(fields: Fields) {
    this.fields = fields;
  }

  /** The asset as an entity file holds it, with its references under `relationshipAttributes`. */
  toJSON(): object {
    const { customAttributes, ...fields } = this.fields;
    const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
    return {
      typeName: this.typeName,
      attributes: Object.fromEntries(entries.filter(([, value]) => !(value instanceof Related))),
      relationshipAttributes: Object.fromEntries(entries.filter(([, value]) => value instanceof Related)),
      customAttributes,
    };
  }
}

/** A database, which holds schemas. */
export class Database extends Asset<Named & { schemaCount?: number | null }> {
  readonly typeName = 'Database';
}

/** A schema. `database` refers to its parent. */
export class Schema extends Asset<
  InDatabase & { tableCount?: number | null; viewsCount?: number | null; database?: RelatedDatabase }
> {
  readonly typeName = 'Schema';
}

/** A table. `atlanSchema` refers to its schema. */
export class Table extends Asset<TableFields> {
  readonly typeName = 'Table';
}

/** A view, with its query in `definition`. */
export class View extends Asset<TableFields> {
  readonly typeName = 'View';
}

/** A view whose rows are stored, with its query in `definition`. */
export class MaterialisedView extends Asset<TableFields> {
  readonly typeName = 'MaterialisedView';
}

/** A partition of the table or partition that `parentTable` refers to. */
export class TablePartition extends Asset<
  TableFields & { constraint?: string | null; parentTable?: RelatedTable | RelatedTablePartition }
> {
  readonly typeName = 'TablePartition';
}

/** A column of the table, view or partition that it refers to. */
export class Column extends Asset<ColumnFields> {
  readonly typeName = 'Column';
}

/** A stored procedure, with its source in `definition`. */
export class Procedure extends Asset<
  InSchema & { definition?: string | null; subType?: string; atlanSchema?: RelatedSchema }
> {
  readonly typeName = 'Procedure';
}

/** A function. Its `typeName` is `Function`, which JavaScript has taken as a class name. */
export class SqlFunction extends Asset<FunctionFields> {
  readonly typeName = 'Function';
}
