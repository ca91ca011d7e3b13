/** What has been written since the last call: nothing, or these tracked tables and perhaps others, or who knows what. */
export type Written = undefined | readonly string[] | 'anything';

export interface Probe {
  /** Whether a tracked table can change without being named. */
  missesWrites: boolean;
  written(): Promise<Written>;
  close(): Promise<void>;
}
