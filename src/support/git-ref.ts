/** Reads `URL/refs/tags/TAG`, where either part may be missing. */
export function splitRef(location: string): { url: string; ref?: string } {
  const [, url = location, ref] = /^(?:(.*?)\/)?(refs\/(?:tags|heads)\/.+)$/.exec(location) ?? [];
  return { url: url === ref ? '' : url, ref };
}
