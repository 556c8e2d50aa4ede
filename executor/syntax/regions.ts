// A region is a part of a file that belongs to a check, such as an inline test. The rest of the file is product code.

export interface Region {
  /** Names the region, so that it can be found in another version of the file. */
  key: string;
  from: number;
  to: number;
  /** What takes its place if the other version has no such region. */
  blank: string;
  /** It could as well stand at the end of the file. */
  isTopLevel?: boolean;
}

export type RegionFinder = (text: string) => Region[];

/**
 * Returns `product` with its regions replaced by those of `own`. A region that only `own` has is added at the end, or
 * left out if it cannot stand there.
 */
export function replaceRegions(product: string, own: string, find: RegionFinder): string {
  const wanted = new Map<string, Region[]>();
  for (const region of find(own)) wanted.set(region.key, [...(wanted.get(region.key) ?? []), region]);
  let result = "";
  let position = 0;
  for (const { key, from, to, blank } of find(product)) {
    const match = wanted.get(key)?.shift();
    result += product.slice(position, from) + (match ? own.slice(match.from, match.to) : blank);
    position = to;
  }
  const others = [...wanted.values()].flat().filter(({ isTopLevel }) => isTopLevel);
  const appended = others.sort((a, b) => a.from - b.from).map(({ from, to }) => `\n${own.slice(from, to)}\n`);
  return result + product.slice(position) + appended.join("");
}
