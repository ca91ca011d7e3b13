import { gzipSync } from 'node:zlib';

/** A zip archive, made without the library that reads it. A name that is a Buffer is not marked as UTF-8. */
export function zip(files: Record<string, string | Buffer> | [Buffer, string][], { isStored = false } = {}) {
  const numbers = (...fields: [number, number][]) =>
    Buffer.concat(
      fields.map(([value, bytes]) => {
        const field = Buffer.alloc(bytes);
        field.writeUIntLE(value, 0, bytes);
        return field;
      }),
    );
  const [bodies, listing] = [[], []];
  let offset = 0;
  for (const [path, text] of Array.isArray(files) ? files : Object.entries(files)) {
    const [name, content] = [Buffer.from(path), Buffer.from(text)];
    const packed = gzipSync(content);
    const data = isStored ? content : packed.subarray(10, -8);
    const header = Buffer.concat([
      numbers([20, 2], [typeof path === 'string' ? 0x800 : 0, 2], [isStored ? 0 : 8, 2], [0x210000, 4]),
      packed.subarray(-8, -4),
      numbers([data.length, 4], [content.length, 4], [name.length, 2], [0, 2]),
    ]);
    bodies.push(Buffer.concat([Buffer.from('PK\x03\x04'), header, name, data]));
    listing.push(
      Buffer.concat([Buffer.from('PK\x01\x02\x14\0'), header, Buffer.alloc(10), numbers([offset, 4]), name]),
    );
    offset += bodies.at(-1).length;
  }
  const directory = Buffer.concat(listing);
  const end = numbers([0, 4], [listing.length, 2], [listing.length, 2], [directory.length, 4], [offset, 4], [0, 2]);
  return Buffer.concat([...bodies, directory, Buffer.from('PK\x05\x06'), end]);
}
