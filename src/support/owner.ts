/** Whose a stored table, macro or position is. */

/** Where a project was when it stored something. */
export interface Home {
  host: string;
  /** Its file, or its folder if it has none. Beside a DuckDB warehouse it is relative, so that the two can move together. */
  path: string;
  /** Stands for its folder, whatever that is renamed to. */
  inode: string;
}

export interface Owner {
  /** Its name, and `@NAME` in an environment. */
  project: string;
  /** Empty for a macro. */
  step: string;
  /** Unset for what was stored before format 3. */
  home?: Home;
}

/** The owner for which work is being done. */
export interface Claimant extends Owner {
  /** Whether that is this project, perhaps under an earlier name or in an earlier place. */
  isSameProject(other: Owner): boolean;
  /** Whether it is also this step, perhaps under an earlier name. */
  isSameStep(other: Owner): boolean;
}

export function describeOwner({ project, step, home }: Owner): string {
  const where = home ? ` (${home.path} on ${home.host})` : '';
  return `${step ? `step "${step}" of ` : ''}the project "${project}"${where}`;
}
