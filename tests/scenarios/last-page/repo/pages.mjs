export function pageCount(total, size) {
  return Math.floor(total / size);
}

export function pages(items, size) {
  return Array.from({ length: pageCount(items.length, size) }, (_, n) => items.slice(n * size, (n + 1) * size));
}
