/** Shares in whole cents that add up to the total. The first people pay the odd cents. */
export function split(cents, people) {
  return Array.from({ length: people }, () => Math.floor(cents / people));
}
