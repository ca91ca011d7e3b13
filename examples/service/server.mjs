// Install rowsmith here, run `node server.mjs`, and open the address that it prints in two tabs.
import { randomInt, randomUUID } from 'node:crypto';
import { readFile, rename, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { startPipeline } from 'rowsmith';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const live = await startPipeline(here('rowsmith.yaml'));

const rows = new Map();
const tabs = new Set();

/** A tab that has stopped reading is cut off. Its browser connects again, and gets all rows. */
function send(tab, changes) {
  if (tab.writableNeedDrain) tab.destroy();
  else tab.write(`data: ${JSON.stringify(changes)}\n\n`);
}

const routes = {
  async 'GET /'(response) {
    response.writeHead(200, { 'content-type': 'text/html; charset=utf-8' }).end(await readFile(here('page.html')));
  },
  async 'GET /changes'(response) {
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    send(response, { upserts: [...rows.values()], deletes: [], hasAllRows: true });
    tabs.add(response.on('close', () => tabs.delete(response)));
  },
  async 'GET /revenue'(response, query) {
    const found = await live.query('select * from dash.revenue where name = $name', { name: query.get('name') });
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(found));
  },
  async 'POST /orders'(response) {
    const id = randomUUID();
    // The file gets its name only once it is complete.
    await writeFile(
      here(`data/${id}.part`),
      `id,product,quantity\norder-${id},${randomInt(1, 5)},${randomInt(1, 4)}\n`,
    );
    await rename(here(`data/${id}.part`), here(`data/orders/${id}.csv`));
    response.writeHead(202).end();
  },
};

const server = createServer((request, response) => {
  const [path, query] = request.url.split('?');
  const route = routes[`${request.method} ${path}`];
  if (!route) return response.writeHead(404).end();
  route(response, new URLSearchParams(query)).catch((error) => {
    console.error(error);
    response.destroy();
  });
});
server.listen(Number(process.env.PORT ?? 3000), '127.0.0.1', () =>
  console.log(`http://127.0.0.1:${server.address().port}`),
);
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => live.stop());

// One watch serves every tab. The loop ends when the pipeline stops.
for await (const changes of live.watch('dash.revenue', { key: ['name'] })) {
  for (const { name } of changes.deletes) rows.delete(name);
  for (const row of changes.upserts) rows.set(row.name, row);
  for (const tab of tabs) send(tab, changes);
}
server.close().closeAllConnections();
