import { ConfigError } from '../support/errors.js';

export class SqlSyntaxError extends ConfigError {
  /** Where in the SQL text the mistake is, in characters. */
  readonly offset: number;

  constructor(message: string, offset = 0, hint?: string) {
    super(message, { hint });
    this.offset = offset;
  }
}
