// A bundle of its own, loaded for an install.
export { Parser, type ReadEntry } from "tar";
