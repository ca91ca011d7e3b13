export { RosterContext, type RosterContextOptions } from './context.js';
export { rosterRegistry } from './pack.js';
