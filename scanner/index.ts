/** The survey's inner loops, in AssemblyScript. `npm run build:scanner` compiles them to assets/scanner.wasm. */

export { listUnfit, skipCsv } from './csv';
export { joinLines } from './join-lines';
export { skipJson, slotOf, valueEnd } from './json';
export { found } from './values';
