import { render } from 'preact';
import type { ProjectView } from '../src/server/project-view.js';
import { App } from './app.js';

const { rowsmithProject } = globalThis as { rowsmithProject?: ProjectView };

render(<App written={rowsmithProject} />, document.body);
