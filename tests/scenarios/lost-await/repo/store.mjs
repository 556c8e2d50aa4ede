export async function saveAll(records, save) {
  const ids = [];
  records.forEach(async (record) => {
    ids.push(await save(record));
  });
  return ids;
}
