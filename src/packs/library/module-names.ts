/** The short name of a FOLIO module's schema, as Metadb has it: `mod_users_storage` becomes `users`. */
export function shortModuleName(schema: string): string {
  if (!/(^|_)mod_./.test(schema)) return schema;
  return schema
    .replace(/^mod_/, '')
    .replace(/(?<=.)_storage$/, '')
    .replace('_mod_', '_');
}
