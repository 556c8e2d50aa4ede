// An encoded path is relative to the workspace, and has one character for each byte, because a file's name need not be
// UTF-8. A FileTree and every recorded change use such paths.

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

/** Turns a path as Node has it into one with a character for each byte. */
export function encodePath(path: string): string {
  return Buffer.from(path).toString("latin1");
}

/** Turns a path with a character for each byte into text. */
export function decodePath(path: string): string {
  return Buffer.from(path, "latin1").toString();
}
