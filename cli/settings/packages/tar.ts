// The build puts the tar library in a separate bundle, which is loaded lazily.
export { create, extract, Parser, type ReadEntry } from "tar";
