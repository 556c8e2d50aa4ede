// A bundle of its own, loaded when an archive is read or made.
export { create, extract, Parser, type ReadEntry } from "tar";
