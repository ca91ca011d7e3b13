import { surveyModel } from '../../src/models/survey.js';
import { bind } from '../../src/sql/bind/query.js';
import { withTemplates } from '../../src/sql/print.js';
import { withScope } from '../../src/support/scope.js';
import { openWarehouse } from '../../src/warehouse/open.js';

/** Gives `work` a site on the warehouse, `bound` for a query's tree, and `rowsOf` for a query's rows as sorted text. */
export function withQueries(url, work) {
  const warehouse = openWarehouse(url);
  return withScope({}, () =>
    warehouse
      .rehearse((site) => {
        const { dialect } = site;
        const bound = async (sql) => {
          const model = { query: await dialect.parse(sql), searchSchema: dialect.defaultSchema };
          const survey = await surveyModel(site, model);
          const { operator, lastId } = bind(model.query.syntax, survey.catalog);
          return { root: await withTemplates(operator, dialect.printForms), lastId, survey };
        };
        const rowsOf = async (sql) =>
          (await site.lines(sql)).map((line) => JSON.stringify(Object.values(JSON.parse(line)))).sort();
        return work({ site, bound, rowsOf });
      })
      .finally(() => warehouse.release()),
  );
}
