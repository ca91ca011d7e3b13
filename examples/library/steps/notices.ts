import { type Frame, transformer } from 'rowsmith';

interface Overdue {
  barcode: string;
  name: string;
  title: string;
  daily_fine: number;
  days_late: number;
}

export default transformer((overdue: Frame<Overdue>) =>
  overdue
    // Money is multiplied in SQL, where decimals are exact.
    .withColumn('fine', 'daily_fine * days_late')
    .drop('daily_fine')
    .mapRows((loan) => ({ ...loan, notice: loan.days_late > 30 ? 'final' : 'reminder' })),
);
