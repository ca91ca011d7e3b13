// Everything on the page is built here, from nodes and text. No string is ever parsed as HTML.

const SVG_TAGS = ['svg', 'path'];

/** An element. A function among the attributes listens for the event of that name. */
export function el(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.includes(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') node.addEventListener(name, value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

/** `key` lets the button keep the focus when it is drawn again. */
export const button = (key, attributes, ...children) =>
  el('button', { type: 'button', 'data-key': key, ...attributes }, children);

export const byId = (id) => document.getElementById(id);
export const quiet = (text) => el('p', { class: 'quiet' }, text);
export const dot = (status) => el('span', { class: `dot ${status ?? ''}`, 'aria-hidden': true });

export function fill(container, ...children) {
  const focused = container.contains(document.activeElement) && document.activeElement.dataset.key;
  const scrolls = [...container.querySelectorAll('.scroll')].map((pane) => pane.scrollTop);
  container.replaceChildren(...children.flat().filter(Boolean));
  for (const [index, pane] of container.querySelectorAll('.scroll').entries()) pane.scrollTop = scrolls[index] ?? 0;
  if (focused) container.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

export function table(headings, rows) {
  const cell = (value) => el('td', {}, value === null ? el('span', { class: 'quiet' }, 'null') : value);
  const head = el(
    'tr',
    {},
    headings.map((heading) => el('th', { scope: 'col' }, heading)),
  );
  return el(
    'table',
    {},
    el('thead', {}, head),
    el(
      'tbody',
      {},
      rows.map((row) => el('tr', {}, row.map(cell))),
    ),
  );
}

export const counted = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
export const listed = (...parts) => parts.filter(Boolean).join(' · ');

export function duration(seconds) {
  if (seconds === undefined) return '';
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 60 ? `${seconds.toFixed(1)} s` : `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}
