// node make-shop.mjs FOLDER ORDERS: a shop's customers, orders and lines as CSV, and in changes-1/ to changes-3/ a thousandth of the orders changed.
import { createWriteStream, mkdirSync } from 'node:fs';
import { pipeline } from 'node:stream/promises';

const [folder, size] = process.argv.slice(2);
const orders = Number(size);
const customers = Math.ceil(orders / 10);
const STATUSES = ['placed', 'paid', 'shipped', 'returned'];

/** A repeatable number below `limit` for each id and salt. */
function pick(id, salt, limit) {
  let x = Math.imul(id ^ (salt * 0x9e3779b1), 0x85ebca6b);
  x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
  return ((x ^ (x >>> 16)) >>> 0) % limit;
}

const day = (id) => new Date(Date.UTC(2020, 0, 1 + Math.floor((id / orders) * 1500))).toISOString().slice(0, 10);
const customer = (id) => `${id},Customer ${id},region-${pick(id, 1, 40)}\n`;
const order = (id, version) =>
  `${id},${1 + pick(id, 2 + version, customers)},${day(id)},${STATUSES[pick(id, 4 + version, 4)]}\n`;
const lines = (id, version) =>
  [0, 1, 2]
    .map(
      (n) =>
        `${id * 3 + n},${id},sku-${pick(id, 6 + n, 5000)},${1 + pick(id, 9 + n + version, 5)},${(pick(id, 13 + n, 20000) / 100).toFixed(2)}\n`,
    )
    .join('');

function write(name, header, ids, row) {
  function* chunks() {
    yield `${header}\n`;
    for (let at = 0; at < ids.length; at += 10_000)
      yield ids
        .slice(at, at + 10_000)
        .map(row)
        .join('');
  }
  return pipeline(chunks, createWriteStream(`${folder}/${name}.csv`));
}

const upTo = (count) => Array.from({ length: count }, (_, index) => index + 1);
// Half are stored orders from all over the table, and half are new.
const changed = (round) =>
  upTo(Math.ceil(orders / 2000)).flatMap((n) => [n * 2000 - 1 - pick(n, 20 + round, 1999), orders + n * 3 + round]);

for (const round of upTo(3)) mkdirSync(`${folder}/changes-${round}`, { recursive: true });
await write('customers', 'id,name,region', upTo(customers), customer);
for (const [prefix, ids, version] of [
  ['', upTo(orders), 0],
  ...upTo(3).map((round) => [`changes-${round}/`, changed(round), 1]),
]) {
  await write(`${prefix}orders`, 'id,customer_id,day,status', ids, (id) => order(id, version));
  await write(`${prefix}lines`, 'id,order_id,sku,quantity,price', ids, (id) => lines(id, version));
}
