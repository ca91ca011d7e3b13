import type { ComponentChildren, VNode } from 'preact';
import { Quiet } from './parts.js';
import { addressOf, type Place } from './place.js';

interface PanelProps {
  name: string;
  facts: string;
  actions?: ComponentChildren;
  tabs: string[];
  open: string;
  /** Shown beside a tab's name. */
  counts?: Record<string, number | undefined>;
  /** What the tabs' links keep. */
  here: Place;
  children: ComponentChildren;
}

/** The lower half of the page, for a step or a table. */
export function Panel({ name, facts, actions, tabs, open, counts, here, children }: PanelProps): VNode {
  return (
    <section id="step" aria-label="Details">
      <div class="title">
        <h2>{name}</h2>
        <Quiet>{facts}</Quiet>
        {actions}
      </div>
      <div class="tabs">
        {tabs.map((tab) => (
          <a key={tab} class="tab" href={addressOf({ ...here, tab })} aria-current={tab === open}>
            {tab}
            {counts?.[tab] && <em>{counts[tab]}</em>}
          </a>
        ))}
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a pane that scrolls must be within the keyboard's reach */}
      <div class="scroll" tabIndex={0}>
        {children}
      </div>
    </section>
  );
}
