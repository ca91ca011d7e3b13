export const LOAD_MODES = ['replace', 'append', 'merge', 'history', 'interval'] as const;
export type LoadMode = (typeof LOAD_MODES)[number];
