// Reads the extended attributes that overlayfs sets on upper directories. Node has no xattr API, so this uses FFI.

export interface OverlayAttributes {
  /** Whether the directory hides the lower directory of the same name. */
  isOpaque(directory: string): boolean;
  /** Whether the directory is a copy-up of a lower one. */
  isCopy(directory: string): boolean;
  /** Lets the lower directory show through again. */
  makeTransparent(directory: string): void;
}

const OPAQUE = "user.overlay.opaque";
const ORIGIN = "user.overlay.origin";

let loaded: Promise<OverlayAttributes> | undefined;

export function loadOverlayAttributes(): Promise<OverlayAttributes> {
  loaded ??= import("koffi").then(({ default: koffi }) => {
    const libc = koffi.load(null);
    const get = libc.func("long lgetxattr(const char *path, const char *name, void *value, size_t size)");
    const remove = libc.func("int lremovexattr(const char *path, const char *name)");
    return {
      isOpaque: (directory) => get(directory, OPAQUE, null, 0) >= 0,
      isCopy: (directory) => get(directory, ORIGIN, null, 0) >= 0,
      makeTransparent: (directory) => void remove(directory, OPAQUE),
    };
  });
  return loaded;
}
