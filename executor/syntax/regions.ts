// A region is a part of a file that belongs to a check, such as an inline test. The rest of the file is product code.

export interface Region {
  /** Names the region, so that it can be found in another version of the file. */
  key: string;
  from: number;
  to: number;
  /** What takes its place if the other version has no such region. */
  blank: string;
  /** The text that stands for it at the end of a version that has no place for it. Without one it is left out there. */
  atEnd?: string;
}

export type RegionFinder = (text: string) => Region[];

/** Combines two versions of one file: the product code comes from `product`, and the regions from `own`. */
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
  const others = [...wanted.values()].flat().sort((a, b) => a.from - b.from);
  const appended = others.flatMap(({ atEnd }) => (atEnd ? `\n${atEnd}\n` : []));
  return result + product.slice(position) + appended.join("");
}
