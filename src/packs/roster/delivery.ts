/** Roster receivers know the zip by its name, and take attendance as a file of its own. */
export const rosterDelivery = {
  besideTheZip: ['StudentAttendance.csv'],
  zipName: (mapping: string): string =>
    `districtsync_${mapping.toLowerCase().replace(/(?<=.)myedbc$/, '')}_${new Date().toISOString().slice(0, 10)}.zip`,
};
