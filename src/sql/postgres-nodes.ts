/** A node of PostgreSQL's parse tree is an object with one key, its type. Those in a field of a fixed type come bare. */
export type Fields = Record<string, unknown>;

export const fieldsAt = (fields: Fields, name: string): Fields => (fields[name] ?? {}) as Fields;
export const listAt = (fields: Fields, name: string): Fields[] => (fields[name] ?? []) as Fields[];
export const namesAt = (fields: Fields, name: string): string[] =>
  listAt(fields, name).flatMap((node) => (node.String ? `${fieldsAt(node, 'String').sval}` : []));
export const unwrapped = (node: Fields): [type: string, fields: Fields] =>
  (Object.entries(node)[0] ?? ['', {}]) as [string, Fields];
