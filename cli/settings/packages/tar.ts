// The tar library is a bundle of its own, which is loaded when an archive is read or made.
export { create, extract, Parser, type ReadEntry } from "tar";
