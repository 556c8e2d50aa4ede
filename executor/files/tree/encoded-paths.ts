// An encoded path is relative to the workspace, and is decoded as latin1 (one character per byte), because file names
// need not be UTF-8. FileTree and all recorded changes use such paths.

/** Returns the parent of a path, which is "." at the top. */
export function parentOf(path: string): string {
  const slash = path.lastIndexOf("/");
  return slash < 0 ? "." : path.slice(0, slash);
}

export function childOf(directory: string, name: string): string {
  return directory === "." ? name : `${directory}/${name}`;
}

/** Lists the directories above a path, from the top down, without the workspace itself. */
export function ancestorsOf(path: string): string[] {
  const ancestors: string[] = [];
  for (let slash = path.indexOf("/"); slash >= 0; slash = path.indexOf("/", slash + 1)) {
    ancestors.push(path.slice(0, slash));
  }
  return ancestors;
}

/** Converts an ordinary string to an encoded path. */
export function encodePath(path: string): string {
  return Buffer.from(path).toString("latin1");
}

/** Converts an encoded path to an ordinary string. Bytes that are not UTF-8 are lost. */
export function decodePath(path: string): string {
  return Buffer.from(path, "latin1").toString();
}
