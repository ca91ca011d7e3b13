/** Loading the Unicode width tables costs more than most commands' printing, so plain text skips it. */
async function widthFunction(cells: readonly string[]): Promise<(text: string) => number> {
  return cells.every((cell) => /^[ -~]*$/.test(cell)) ? (text) => text.length : (await import('string-width')).default;
}

/** Lines up rows of text. `isRight` says which columns are numbers. */
export async function alignRows(
  rows: readonly (readonly string[])[],
  isRight: (column: number) => boolean = () => false,
): Promise<string[]> {
  const widthOf = await widthFunction(rows.flat());
  const widths = (rows[0] ?? []).map((_, column) =>
    rows.reduce((most, row) => Math.max(most, widthOf(row[column] ?? '')), 0),
  );
  return rows.map((row) => {
    const cells = row.map((cell, column) => {
      const padding = ' '.repeat((widths[column] ?? 0) - widthOf(cell));
      return isRight(column) ? padding + cell : cell + padding;
    });
    return cells.join('  ').trimEnd();
  });
}
