import type { Freshness } from './freshness.js';
import type { Trails } from './lineage.js';
import type { ShownStep } from './subject.js';
import type { TableProps } from './table-tabs.js';

export interface TabProps extends TableProps {
  step: ShownStep;
  output: ShownStep['outputs'][number] | undefined;
  trails?: Trails;
  freshness?: Freshness;
}
