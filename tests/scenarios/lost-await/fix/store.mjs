export async function saveAll(records, save) {
  const ids = [];
  for (const record of records) ids.push(await save(record));
  return ids;
}
