import type { UnitTestResult } from '../../unit-tests/run.js';

/** XML has no way to write most control characters. */
const escaped = (text: string): string =>
  text.replace(/[^\P{Cc}\n\t]/gu, '\uFFFD').replace(/[&<>"\n]/g, (mark) => `&#${mark.charCodeAt(0)};`);

export function junitReport(
  results: readonly UnitTestResult[],
  detailsOf: (result: UnitTestResult) => string[],
): string {
  const count = (wanted: string): number => results.filter(({ status }) => status === wanted).length;
  const cases = results.map((result) => {
    const { name, file, status, seconds, error = 'the rows differ' } = result;
    const tag = status === 'failed' ? 'failure' : 'error';
    const body =
      status === 'passed'
        ? ''
        : `<${tag} message="${escaped(error)}">${escaped(detailsOf(result).join('\n'))}</${tag}>`;
    return `    <testcase classname="${escaped(file)}" name="${escaped(name)}" time="${seconds.toFixed(3)}">${body}</testcase>`;
  });
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    '<testsuites>',
    `  <testsuite name="rowsmith" tests="${results.length}" failures="${count('failed')}" errors="${count('error')}">`,
    ...cases,
    '  </testsuite>',
    '</testsuites>\n',
  ].join('\n');
}
