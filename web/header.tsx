import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { RunView } from '../src/server/run-view.js';
import { addressOf, go, type Place } from './place.js';
import { call } from './server.js';

/** A second press this soon after the first is a double click, even if the first run has already ended. */
const DOUBLE_CLICK_MILLISECONDS = 1000;

export interface Controls {
  launch(path: string, body?: object): Promise<void>;
  stop(id: string): Promise<void>;
  /** Why the last of these was refused. */
  refusal?: string;
}

/** A refusal is forgotten when `circumstances` change, since its cause may be gone. */
export function useControls(circumstances: string): Controls {
  const [refusal, setRefusal] = useState<string>();
  const busyUntil = useRef(0);
  useEffect(() => setRefusal(undefined), [circumstances]);
  const refuse = ({ message }: Error): void => setRefusal(message);
  return {
    refusal,
    async launch(path, body = {}) {
      if (Date.now() < busyUntil.current) return;
      const earliest = Date.now() + DOUBLE_CLICK_MILLISECONDS;
      busyUntil.current = Number.POSITIVE_INFINITY;
      setRefusal(undefined);
      await call<{ id: string }>(path, { body }).then(
        ({ id }) => (id === 'follower' ? undefined : go({ run: id })),
        refuse,
      );
      busyUntil.current = earliest;
    },
    stop: (id) => call<void>(`runs/${id}/stop`, { body: {} }).catch(refuse),
  };
}

/** The second click of a pair may land on the button that has taken the first one's place. */
function Action({
  children,
  onPress,
  isPrimary,
  isOff,
}: {
  children: string;
  onPress(): unknown;
  isPrimary?: boolean;
  isOff?: boolean;
}): VNode {
  return (
    <button
      type="button"
      class={isPrimary ? 'primary' : ''}
      aria-disabled={isOff}
      onClick={({ detail }) => detail > 1 || isOff || onPress()}
    >
      {children}
    </button>
  );
}

interface HeaderProps {
  name: string;
  status: string;
  place: Place;
  /** What can be shown in place of the graph. */
  otherView?: 'timeline' | 'diff';
  run?: RunView;
  going?: string;
  isFollowed: boolean;
  /** Unset on a static site. */
  controls?: Controls;
}

export function Header({ name, status, place, otherView, run, going, isFollowed, controls }: HeaderProps): VNode {
  const isOpen = place.view === otherView;
  return (
    <header>
      <img src="icon.svg" alt="" width="22" height="22" />
      <h1>{name}</h1>
      <p role="status">{status}</p>
      {otherView && (
        <a href={addressOf({ ...place, view: isOpen ? undefined : otherView })}>
          {isOpen ? 'Graph' : otherView === 'diff' ? 'Differences' : 'Timeline'}
        </a>
      )}
      {controls && run?.canRetry && !going && (
        <Action onPress={() => controls.launch(`runs/${run.id}/retry`)}>Retry</Action>
      )}
      {controls && !place.run && !going && !isFollowed && (
        <Action onPress={() => controls.launch('follow')}>Follow</Action>
      )}
      {controls && going && <Action onPress={() => controls.stop(going)}>Stop</Action>}
      {controls && (
        <Action isPrimary isOff={going !== undefined} onPress={() => controls.launch('runs')}>
          Run
        </Action>
      )}
    </header>
  );
}
