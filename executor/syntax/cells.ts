// Finds where the source of each cell lies in a notebook's JSON.
import { findNodeAtLocation, getNodeValue, type ParseError, parseTree } from "jsonc-parser";

export interface CellSource {
  start: number;
  end: number;
  text: string;
}

/** Returns no cells if the text is not valid JSON. */
export function cellSources(notebook: string): CellSource[] {
  const errors: ParseError[] = [];
  // A byte order mark is replaced by a space, which keeps the offsets the same.
  const root = parseTree(notebook.replace(/^\ufeff/, " "), errors);
  if (!root || errors.length > 0) return [];
  const cells = findNodeAtLocation(root, ["cells"])?.children ?? [];
  return cells.map((cell) => {
    const node = findNodeAtLocation(cell, ["source"]);
    if (!node) return { start: cell.offset, end: cell.offset, text: "" };
    return { start: node.offset, end: node.offset + node.length, text: [getNodeValue(node)].flat().join("") };
  });
}
