import { useEffect, useState } from 'preact/hooks';

/** Where the reader is. It lives in the address, so that it can be linked to, reloaded and gone back from. */
export interface Place {
  /** Unset for the project as it is now. */
  run?: string;
  step?: string;
  /** A table of the warehouse, which is shown in place of a step. */
  table?: string;
  output?: string;
  column?: string;
  tab?: string;
  offset?: string;
  /** The key of the record whose versions are shown, as a query with a `key` for each part. */
  record?: string;
  view?: string;
}

export function addressOf(place: Place): string {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value !== undefined))}`;
}

export const go = (place: Place): void => location.assign(addressOf(place));

/** A token may come in the fragment, which no server logs. It is taken as typed if it is not encoded, and moved out of sight. */
function takeToken(): void {
  const given = /^#token=(.+)/.exec(location.hash)?.[1];
  if (!given) return;
  try {
    sessionStorage.setItem('token', decodeURIComponent(given));
  } catch {
    sessionStorage.setItem('token', given);
  }
  history.replaceState(null, '', location.pathname);
}

function read(): Place {
  takeToken();
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export function usePlace(): Place {
  const [place, setPlace] = useState(read);
  useEffect(() => {
    const update = (): void => setPlace(read());
    addEventListener('hashchange', update);
    update();
    return () => removeEventListener('hashchange', update);
  }, []);
  return place;
}
