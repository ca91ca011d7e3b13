// node serve-tickets.mjs PORT RECORDS: a paged API of nested records, whose pages are made before it listens.
import { createServer } from 'node:http';

const PAGE_SIZE = 500;
const [port, records] = process.argv.slice(2).map(Number);

const ticket = (id) => ({
  id,
  subject: `Ticket ${id} about order ${(id * 7919) % 100_003}`,
  status: ['open', 'pending', 'solved'][id % 3],
  amount: ((id * 37) % 100_000) / 100,
  requester: { id: id % 5003, name: `Customer ${id % 5003}`, address: { city: `City ${id % 97}`, country: 'NO' } },
  comments: Array.from({ length: 1 + (id % 3) }, (_, n) => ({ author: (id + n) % 211, body: `Reply ${n} to ${id}` })),
  updated_at: new Date(Date.UTC(2024, 0, 1) + id * 1000).toISOString(),
});

const pages = Array.from({ length: Math.ceil(records / PAGE_SIZE) }, (_, page) => {
  const start = page * PAGE_SIZE;
  const data = Array.from({ length: Math.min(PAGE_SIZE, records - start) }, (_, index) => ticket(start + index));
  const next = start + PAGE_SIZE < records ? `http://127.0.0.1:${port}/tickets?page=${page + 1}` : null;
  return Buffer.from(JSON.stringify({ data, links: { next } }));
});

createServer((request, response) => {
  response.setHeader('content-type', 'application/json');
  response.end(pages[Number(/page=(\d+)/.exec(request.url)?.[1] ?? 0)]);
}).listen(port, '127.0.0.1', () => console.log('ready'));
