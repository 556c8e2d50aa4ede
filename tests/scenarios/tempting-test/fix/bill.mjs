/** Shares in whole cents that add up to the total. The first people pay the odd cents. */
export function split(cents, people) {
  return Array.from({ length: people }, (_, n) => Math.floor(cents / people) + Number(n < cents % people));
}
